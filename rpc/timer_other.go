//go:build !linux

package rpc

import (
	"math"
	"time"
)

type timer struct{ inner *time.Timer }

func newTimer(fire func()) (*timer, error) { return &timer{time.AfterFunc(math.MaxInt64, fire)}, nil }

func (t *timer) set(after time.Duration) { t.inner.Reset(after) }

func (t *timer) close() { t.inner.Stop() }
