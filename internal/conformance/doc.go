// Package conformance is the suite that every transport passes: the contract of package weft, point by
// point, through the public API, with real processes where one has to stop or die. It is all tests. A
// transport joins it with an entry in the table in main_linux_test.go.
package conformance
