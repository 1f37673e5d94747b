package main

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	. "github.com/weft/weft/internal/testenv"
)

func TestCommandsAndFlagsOnlyGrow(t *testing.T) {
	Recorded(t, "testdata/flags.txt", flagsOf(newRoot(io.Discard)))
}

func flagsOf(cmd *cobra.Command) []string {
	features := []string{cmd.CommandPath()}
	for _, set := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		set.VisitAll(func(f *pflag.Flag) {
			if f.Hidden {
				return
			}
			features = append(features, strings.TrimSpace(fmt.Sprintf("%s --%s %s %s", cmd.CommandPath(), f.Name, f.Value.Type(), f.DefValue)))
			if f.Shorthand != "" {
				features = append(features, fmt.Sprintf("%s -%s is --%s", cmd.CommandPath(), f.Shorthand, f.Name))
			}
		})
	}
	for _, sub := range cmd.Commands() {
		features = append(features, flagsOf(sub)...)
	}
	return features
}
