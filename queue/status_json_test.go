package queue

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/internal/testenv"
)

func TestASizeInAStatusIsCutToAnInt(t *testing.T) {
	var s Status
	testenv.NoError(t, unmarshalStatus([]byte(`{"depth":1,"max_bytes":2,"max_item_size_bytes":3,"bytes":4,"pool_free_bytes":5,"pool_bytes":5368709120}`), &s))
	testenv.Equal(t, "the figures", [...]int{s.Depth, s.MaxBytes, s.MaxItemSize, s.Bytes, s.PoolFree, s.PoolBytes}, [...]int{1, 2, 3, 4, 5, min(5<<30, math.MaxInt)})
}

// fieldsInJSON returns the tags of a struct's fields, and of those of the structs in it.
func fieldsInJSON(t reflect.Type) (tags []string) {
	for _, f := range reflect.VisibleFields(t) {
		if tag := f.Tag.Get("json"); tag != "" {
			tags = append(tags, tag)
		}
		if f.Type.Kind() == reflect.Slice && f.Type.Elem().Kind() == reflect.Struct {
			tags = append(tags, fieldsInJSON(f.Type.Elem())...)
		}
	}
	return slices.Sorted(slices.Values(tags))
}

func TestTheHostWritesEveryFieldOfAStatus(t *testing.T) {
	testenv.Equal(t, "the fields", fmt.Sprint(fieldsInJSON(reflect.TypeFor[codec.Status]())), fmt.Sprint(fieldsInJSON(reflect.TypeFor[Status]())))
}

func TestAHostCannotPutControlCharactersInAStatus(t *testing.T) {
	decode := func(holder string) (Status, error) {
		var e codec.Encoder
		e.Bytes([]byte(`{"name":"q","generation":"0a","holders":[` + holder + `]}`))
		return decodeStatus(&codec.Decoder{Data: e})
	}
	holder := testenv.Must(decode(`{"client":"a","name":"\u001b[2J","addr":"\u202e"}`)).Holders[0]
	testenv.Harmless(t, holder.Name+holder.Addr)
	_, err := decode(`{"client":"\u001b"}`)
	testenv.ErrorIs(t, err, weft.ErrProtocol)
}
