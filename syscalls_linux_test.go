package weft_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// systemCalls returns those that the library makes by itself, rather than through the standard library.
func systemCalls() (calls []string) {
	// The names in package unix that are not those of their system calls, in lower case and without underscores.
	aliases := map[string]string{
		"open": "openat", "getrlimit": "prlimit64", "eventfd": "eventfd2", "fcntlint": "fcntl", "setnonblock": "fcntl",
		"mmapptr": "mmap", "munmapptr": "munmap", "lstat": "newfstatat", "unlink": "unlinkat",
		"pread": "pread64", "pwrite": "pwrite64",
	}
	noCall := regexp.MustCompile(`^(rawsyscall|syscall|cmsg|unixrights|parse|nsecto|errno)`)
	withArgument := regexp.MustCompile(`^(getsockopt|setsockopt|ioctl)`)
	use := regexp.MustCompile(`unix\.(?:SYS_(\w+)|(\w+)\()`)
	for _, dir := range []string{".", "stream", "queue", "internal/sys", "internal/wait", "internal/connect", "internal/transport/[st]*"} {
		for _, file := range Must(filepath.Glob(dir + "/*.go")) {
			if strings.HasSuffix(file, "_test.go") {
				continue
			}
			for _, m := range use.FindAllStringSubmatch(string(Must(os.ReadFile(file))), -1) {
				name := strings.ToLower(strings.ReplaceAll(m[1]+m[2], "_", ""))
				if alias := aliases[name] + withArgument.FindString(name); alias != "" {
					name = alias
				}
				if !noCall.MatchString(name) {
					calls = append(calls, name)
				}
			}
		}
	}
	slices.Sort(calls)
	return slices.Compact(calls)
}

// A filter that allows what the docs list must not kill a program. They list nothing that changes affinity, priority or limits.
func TestEverySystemCallIsDocumented(t *testing.T) {
	_, section, _ := strings.Cut(string(Must(os.ReadFile("docs/process.md"))), "\n## System calls\n")
	var documented []string
	for _, row := range regexp.MustCompile(`(?m)^\|.*`).FindAllString(section, -1) {
		documented = append(documented, regexp.MustCompile(`\w+`).FindAllString(strings.ReplaceAll(row, "_", ""), -1)...)
	}
	calls := systemCalls()
	Equal(t, "the search has found memfd_create", slices.Contains(calls, "memfdcreate"), true)
	for _, call := range calls {
		if !slices.Contains(documented, call) {
			t.Errorf("docs/process.md does not list the system call %s", call)
		}
		if regexp.MustCompile(`^(schedset|setrlimit|setpriority|setmempolicy|mbind|ioprioset|m.+pages)`).MatchString(call) {
			t.Errorf("%s changes a setting of the process", call)
		}
	}
}
