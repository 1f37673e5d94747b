//go:build race || portable

package testenv

func init() { repeatedBuild = true }
