package compat

import (
	"archive/zip"
	"bytes"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
)

const (
	firstRelease = "ecc953a24aa8329981e78995966ba54002aa31c9"

	// These are what the peer program reports about its library.
	releaseVersion = "first release"
	laterVersion   = "later code"

	workingTree = "../.."
	peerPackage = "./internal/compat/cmd/peer"

	// toolTimeout bounds one run of git or go. With an empty build cache, go compiles the standard library too.
	toolTimeout = 4 * time.Minute
)

// A program is one build of the peer program.
type program struct {
	path    string
	version string // what it must report about the library that it was linked with
}

// needHistory skips the test, or fails it under CI, unless the first release can be built here.
func needHistory(t *testing.T) {
	t.Helper()
	for _, name := range []string{"git", "go"} {
		_, err := exec.LookPath(name)
		Need(t, err == nil, "the "+name+" command")
	}
	find := exec.CommandContext(Context(t), "git", "-C", workingTree, "cat-file", "-e", firstRelease+"^{commit}")
	Need(t, find.Run() == nil, "commit "+firstRelease[:7]+" in git history, which a source archive or a shallow clone lacks")
}

// buildRelease compiles today's peer program against the first release.
func buildRelease(t *testing.T) program {
	tree := t.TempDir()
	archive := runTool(t, workingTree, "git", "archive", "--format=zip", "-0", firstRelease)
	NoError(t, os.CopyFS(tree, Must(zip.NewReader(bytes.NewReader(archive), int64(len(archive))))))
	NoError(t, os.CopyFS(filepath.Join(tree, peerPackage), os.DirFS(filepath.Join(workingTree, peerPackage))))
	copyModuleFiles(t, tree)
	// With -trimpath, the build cache does not depend on the name of the temporary directory.
	return program{path: buildPeer(t, tree, "-trimpath", "-tags=firstrelease"), version: releaseVersion}
}

// buildWorkingTree compiles the peer program against today's code.
func buildWorkingTree(t *testing.T) program {
	dependOnSources(t)
	return program{path: buildPeer(t, workingTree), version: laterVersion}
}

// copyModuleFiles gives tree today's go.mod, go.sum and go.work files, so that its build needs no other modules.
func copyModuleFiles(t *testing.T, tree string) {
	today := os.DirFS(workingTree)
	for _, pattern := range []string{"go.*", "*/go.mod", "*/go.sum", "internal/*/go.mod", "internal/*/go.sum"} {
		for _, name := range Must(fs.Glob(today, pattern)) {
			target := filepath.Join(tree, name)
			NoError(t, os.MkdirAll(filepath.Dir(target), 0o700))
			NoError(t, os.WriteFile(target, Must(fs.ReadFile(today, name)), 0o600))
		}
	}
}

// dependOnSources reads the directory of each package in the peer program. The go command notes which directories a
// test reads, and would otherwise report a cached result after the library has changed.
func dependOnSources(t *testing.T) {
	dirs := runTool(t, workingTree, "go", "list", "-buildvcs=false", "-deps", "-f", "{{if not .Standard}}{{.Dir}}{{end}}", peerPackage)
	for dir := range strings.Lines(string(dirs)) {
		Must(os.ReadDir(strings.TrimSuffix(dir, "\n")))
	}
}

// buildPeer compiles the peer program in tree, and returns the path of the binary.
func buildPeer(t *testing.T, tree string, flags ...string) string {
	path := filepath.Join(t.TempDir(), "peer")
	args := append([]string{"build", "-buildvcs=false", "-ldflags=-s", "-o", path}, flags...)
	runTool(t, tree, "go", append(args, peerPackage)...)
	return path
}

// runTool runs a command in dir, with module downloads switched off, and returns its output.
func runTool(t *testing.T, dir, name string, args ...string) []byte {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), toolTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOPROXY=off")
	cmd.Stderr = t.Output()
	cmd.WaitDelay = 10 * time.Second
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v in %s: %v", cmd, dir, err)
	}
	return out
}
