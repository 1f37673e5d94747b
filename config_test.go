package weft_test

import (
	"errors"
	"io/fs"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for field, cfg := range map[string]weft.Config{
		"Transports":  {Transports: []string{"udp"}},
		"PeerTimeout": {PeerTimeout: -1},
		"Linger":      {Linger: -1},
		"SocketMode":  {SocketMode: fs.ModeDir | 0o600},
	} {
		_, err := weft.Open(&cfg)
		ErrorSays(t, err, field)
	}
	d := Must(weft.Open(nil))
	defer func() { NoError(t, d.Close()) }()
	for field, cfg := range map[string]weft.EndpointConfig{
		"Name":       {Name: strings.Repeat("n", 256)},
		"Budget":     {Budget: 1000},
		"PeerBudget": {PeerBudget: -1},
		"MaxMessage": {MaxMessage: -1},
		"MaxPending": {MaxPending: -1},
	} {
		_, err := d.NewEndpoint(&cfg)
		ErrorIs(t, err, weft.ErrOutOfRange)
		ErrorSays(t, err, field)
	}
	for _, depth := range []int{-1, 0, d.Info().Limits.CQDepth + 1} {
		_, err := d.NewCQ(depth)
		ErrorIs(t, err, weft.ErrOutOfRange)
	}
	_, err := Must(d.NewCQ(1)).Wait(t.Context(), nil)
	ErrorSays(t, err, "room")
}

func TestInfoSaysWhatWorksAndWhyNot(t *testing.T) {
	for _, c := range []struct {
		transports []string
		works      bool
	}{{nil, runtime.GOOS == "linux"}, {[]string{"tcp"}, false}} {
		d := Must(weft.Open(&weft.Config{Transports: c.transports}))
		_, listenErr := Must(d.NewEndpoint(nil)).Listen("shm://")
		Equal(t, "Listen works", listenErr == nil, c.works)
		for _, transport := range d.Info().Transports {
			if transport.Name == "shm" && c.works || transport.Name == "tcp" {
				NoError(t, transport.Err)
			} else {
				ErrorIs(t, transport.Err, errors.ErrUnsupported)
			}
		}
		NoError(t, d.Close())
	}
}

func TestStructsThatUsersFillInCanGainFields(t *testing.T) {
	for _, typ := range []reflect.Type{
		reflect.TypeFor[weft.Config](), reflect.TypeFor[weft.EndpointConfig](),
		reflect.TypeFor[weft.Match](), reflect.TypeFor[weft.Notify](),
	} {
		Equal(t, typ.Name()+" allows an unkeyed literal", typ.Field(0).IsExported(), false)
	}
}
