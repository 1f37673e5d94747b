//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// footprints are samples of what the anchor holds, which serves all along.
type footprints struct{ megabytes, descriptors, mappings []int }

func (f *footprints) sample(pid int) error {
	dir := fmt.Sprint("/proc/", pid)
	descriptors, err := os.ReadDir(dir + "/fd")
	if err != nil {
		return err
	}
	mappings, err := os.ReadFile(dir + "/maps")
	if err != nil {
		return err
	}
	pages, err := os.ReadFile(dir + "/statm")
	if err != nil {
		return err
	}
	var all, resident int
	_, err = fmt.Sscan(string(pages), &all, &resident)
	f.megabytes = append(f.megabytes, resident*os.Getpagesize()>>20)
	f.descriptors, f.mappings = append(f.descriptors, len(descriptors)), append(f.mappings, strings.Count(string(mappings), "\n"))
	return err
}

// judge compares the last quarter of the run with the second, by their medians. The first is for warming up.
func (f *footprints) judge() (err error) {
	median := func(samples []int, quarter int) int {
		part := slices.Sorted(slices.Values(samples[quarter*len(samples)/4 : (quarter+1)*len(samples)/4]))
		return part[len(part)/2]
	}
	if len(f.megabytes) < 4 {
		return fmt.Errorf("%v is too short to tell whether memory grows", *duration)
	}
	for _, s := range []struct {
		what    string
		samples []int
	}{{"MiB", f.megabytes}, {"descriptors", f.descriptors}, {"mappings", f.mappings}} {
		early, late := median(s.samples, 1), median(s.samples, 3)
		fmt.Printf("%10d %s of the anchor at the end, and %d before\n", late, s.what, early)
		if late > early+early/4+24 {
			err = fmt.Errorf("the anchor's %s have grown", s.what)
		}
	}
	return err
}
