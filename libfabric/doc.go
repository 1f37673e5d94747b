// Package libfabric is the tests of Weft's libfabric provider, which C, Python and MPI programs load. It has nothing to import:
// build.sh builds the provider, and docs/libfabric.md is its manual.
package libfabric
