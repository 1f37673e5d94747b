// Package compat tests that the working tree talks to the first release. It is all tests. They compile the program in
// cmd/peer twice, against the release from git history and against the working tree, and run one against the other.
package compat
