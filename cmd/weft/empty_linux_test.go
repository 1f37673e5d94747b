package main

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	. "github.com/weft/weft/internal/testenv"
)

// eachFlag calls visit for every flag of every command, with the words that name the command.
func eachFlag(cmd *cobra.Command, visit func(words []string, flag string)) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) { visit(strings.Fields(cmd.CommandPath())[1:], f.Name) })
	for _, sub := range cmd.Commands() {
		eachFlag(sub, visit)
	}
}

// parse returns what a command says of its flags before it does anything.
func parse(words []string, flags ...string) error {
	root := newRoot(io.Discard)
	cmd, _, _ := root.Find(words)
	cmd.Args, cmd.PreRunE, cmd.RunE = cobra.ArbitraryArgs, nil, func(*cobra.Command, []string) error { return nil }
	root.SetArgs(slices.Concat(words, flags))
	return root.Execute()
}

func TestNoFlagTakesAnEmptyValueUnlessThatIsHarmless(t *testing.T) {
	harmless := strings.Fields("dead-letter share-pool route dir size node-name-map thresholds since expect lid-file")
	eachFlag(newRoot(io.Discard), func(words []string, flag string) {
		for _, value := range []string{"", " "} {
			err := parse(words, "--"+flag+"="+value)
			refused := err != nil && strings.Contains(err.Error(), "--"+flag)
			if refused == slices.Contains(harmless, flag) {
				t.Errorf("%v --%s=%q: got error %v", words, flag, value, err)
			}
		}
	})
}

func TestNoVariableThatAFlagMentionsMayBeEmpty(t *testing.T) {
	for flag, variable := range map[string]string{"secret-file": secretVariable, "token-file": queueTokenVariable, "addr": queueAddrVariable} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "\n")
			eachFlag(newRoot(io.Discard), func(words []string, name string) {
				if name == flag {
					ErrorSays(t, parse(words), variable+" is empty")
				}
			})
			NoError(t, parse([]string{"info"}))
		})
	}
}
