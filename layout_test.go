package weft

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/weft/weft/internal/msg"
	"github.com/weft/weft/internal/notify"
)

// fieldsOf describes each field of a struct, and of those that it embeds.
func fieldsOf(t reflect.Type) (fields []string) {
	for _, f := range reflect.VisibleFields(t) {
		if !f.Anonymous {
			fields = append(fields, fmt.Sprint(f.Index, f.Name, f.Type))
		}
	}
	return fields
}

func TestTypesThatAreRecastHaveTheSameFields(t *testing.T) {
	for public, inner := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[Outgoing]():   reflect.TypeFor[msg.Outgoing](),
		reflect.TypeFor[Completion](): reflect.TypeFor[notify.Completion[*Peer]](),
	} {
		if got, want := fieldsOf(inner), fieldsOf(public); !reflect.DeepEqual(got, want) || inner.Size() != public.Size() {
			t.Errorf("%v has the fields %v, and %v has %v", inner, got, public, want)
		}
	}
}
