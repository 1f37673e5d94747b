//go:build race || portable || 386 || arm

package testenv

func init() { repeatedBuild = true }
