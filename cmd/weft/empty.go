package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// mayBeEmpty has the flags for which an empty value means the default. None of them guards access, or chooses an
// address or a device.
var mayBeEmpty = []string{
	"dead-letter", "share-pool", "route", "dir", "size", "node-name-map", "thresholds", "since", "expect", "lid-file",
}

// flagVariables has the environment variables that stand for flags.
var flagVariables = map[string]string{"secret-file": secretVariable, "token-file": queueTokenVariable, "addr": queueAddrVariable}

// refuseEmpty runs before every command. An unset shell variable gives an empty value, and taking that for the default
// would turn a check off without a word.
func refuseEmpty(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed && !slices.Contains(mayBeEmpty, f.Name) {
			err = errors.Join(err, checkNotEmpty("--"+f.Name, f.Value.String()))
		}
		if value, set := os.LookupEnv(flagVariables[f.Name]); set {
			err = errors.Join(err, checkNotEmpty(flagVariables[f.Name], value))
		}
	})
	return err
}

func checkNotEmpty(setting, value string) error {
	if strings.TrimSpace(value) == "" {
		return fmt.Errorf("%s is empty; give it a value, or leave it out", setting)
	}
	return nil
}
