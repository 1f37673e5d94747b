package topology

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// Users keep such files. This one is as the first release wrote it, and is never to be written anew.
func TestAStoredFileReadsBackWhole(t *testing.T) {
	stored := Must(os.ReadFile("testdata/version1.json"))
	again := written(WriteJSON, read(t, string(stored)))
	if !keeps(json.RawMessage(again), stored) {
		t.Fatalf("something is lost or changed in:\n%s", again)
	}
}

// keeps reports whether now has all that old has. Its objects may have gained members.
func keeps(now, old json.RawMessage) bool {
	var objects [2]map[string]json.RawMessage
	var arrays [2][]json.RawMessage
	switch {
	case json.Unmarshal(now, &objects[0]) == nil && json.Unmarshal(old, &objects[1]) == nil:
		for name, member := range objects[1] {
			if !keeps(objects[0][name], member) {
				return false
			}
		}
		return true
	case json.Unmarshal(now, &arrays[0]) == nil && json.Unmarshal(old, &arrays[1]) == nil:
		return slices.EqualFunc(arrays[0], arrays[1], keeps)
	}
	return string(now) == string(old)
}
