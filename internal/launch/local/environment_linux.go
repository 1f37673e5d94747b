package local

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/launch"
)

const (
	rankVariable   = "WEFT_RANK"
	sizeVariable   = "WEFT_SIZE"
	jobVariable    = "WEFT_JOB"
	addrVariable   = "WEFT_ADDR"
	hostVariable   = "WEFT_HOST"
	secretVariable = "WEFT_SECRET"
)

// jobEnvironment returns the variables that all ranks share. It drops those that describe an enclosing job.
func jobEnvironment(size int) ([]string, error) {
	env := without(os.Environ(), rankVariable, sizeVariable, jobVariable, addrVariable, hostVariable)
	env = append(env, sizeVariable+"="+strconv.Itoa(size), jobVariable+"="+rand.Text())
	if launch.Allows(nil, "shm") {
		return env, nil
	}
	addr, err := freeAddress()
	if err != nil {
		return nil, fmt.Errorf("finding a free port for the ranks: %w", err)
	}
	if os.Getenv(secretVariable) == "" { // without a secret, every user of the host could connect
		env = append(without(env, secretVariable), secretVariable+"="+rand.Text())
	}
	return append(env, addrVariable+"="+addr), nil
}

func rankEnvironment(shared []string, rank int) []string {
	return append(slices.Clip(shared), rankVariable+"="+strconv.Itoa(rank))
}

func without(env []string, names ...string) []string {
	return slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
}

// freeAddress returns a loopback address that is free now. Another program could take it before a rank does.
func freeAddress() (string, error) {
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}
