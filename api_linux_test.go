package weft_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestTheAPIOnlyGrows(t *testing.T) {
	list := func(args ...string) string {
		return strings.TrimSpace(string(Must(exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output())))
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(list("-export", "-f", "{{.Export}}", path))
	})
	var features []string
	for _, path := range strings.Fields(list("./...")) {
		if !strings.Contains(path, "/internal/") && !strings.Contains(path, "/cmd/") {
			features = append(features, featuresOf(Must(compiled.Import(path)))...)
		}
	}
	Recorded(t, "testdata/api.txt", features)
}

// parameterName matches those, which no caller depends on.
var parameterName = regexp.MustCompile(`(\(|, )[a-z]\w* ([^,)])`)

func featuresOf(pkg *types.Package) (features []string) {
	describe := func(t types.Type) string {
		return parameterName.ReplaceAllString(types.TypeString(t, (*types.Package).Name), "$1$2")
	}
	for _, name := range pkg.Scope().Names() {
		add := func(member string, what ...string) {
			features = append(features, strings.TrimSpace(fmt.Sprintf("%s.%s%s %s", pkg.Name(), name, member, strings.Join(what, " "))))
		}
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			add("", "const", describe(object.Type()), object.Val().ExactString())
		case *types.TypeName:
			describeType(object.Type(), describe, add)
		default:
			add("", describe(object.Type()))
		}
	}
	return features
}

// describeType gives an interface one line, since a method more breaks those who implement it.
func describeType(t types.Type, describe func(types.Type) string, add func(member string, what ...string)) {
	if fields, ok := t.Underlying().(*types.Struct); ok {
		add("", "struct")
		for i := range fields.NumFields() {
			if f := fields.Field(i); f.Exported() {
				add("."+f.Name(), describe(f.Type()), fields.Tag(i))
			}
		}
		if types.Comparable(t) {
			add("", "comparable")
		}
	} else {
		add("", "type", describe(t.Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if name := method.Obj().Name(); token.IsExported(name) {
			receiver := "on a pointer"
			if types.NewMethodSet(t).Lookup(nil, name) != nil {
				receiver = ""
			}
			add("."+name, describe(method.Type()), receiver)
		}
	}
}
