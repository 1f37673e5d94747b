//go:build linux

package main

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/weft/weft"
)

func TestARoleCarriesItsConfig(t *testing.T) {
	sent, got := role{Config: weft.Config{Linger: time.Second}}, role{}
	text, err := json.Marshal(sent) //nolint:staticcheck // Config.TLS, which JSON cannot hold, is nil
	if err == nil {
		err = json.Unmarshal(text, &got)
	}
	if err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v and %v, want %+v", got, err, sent)
	}
}
