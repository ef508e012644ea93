// Package architecture_test holds the module to its design: which package may
// import which, and how large a type on the request path may grow.
package architecture_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

const (
	module     = "github.com/stateproxy/stateproxy/"
	maxMethods = 25
)

// listed is what `go list` says of a package's non-test files.
type listed struct {
	ImportPath, Dir, Export string
	GoFiles, Imports, Deps  []string
}

// list returns packages by path, with the module's own name left out of every path.
func list(t *testing.T, arguments ...string) map[string]listed {
	command := exec.CommandContext(t.Context(), "go", append([]string{"list"}, arguments...)...)
	command.Stderr = t.Output()
	output, err := command.Output()
	assert.NilError(t, err)
	packages := map[string]listed{}
	decoder := json.NewDecoder(bytes.NewReader(bytes.ReplaceAll(output, []byte(`"`+module), []byte(`"`))))
	for decoder.More() {
		var p listed
		assert.NilError(t, decoder.Decode(&p))
		packages[p.ImportPath] = p
		if p.Dir != "" {
			// go test caches a result until a folder that the test itself read has changed.
			_, err := os.ReadDir(p.Dir)
			assert.NilError(t, err)
		}
	}
	return packages
}

func ownPackages(t *testing.T) map[string]listed {
	return list(t, "-json=ImportPath,Dir,Imports,Deps", module+"...")
}

// within reports whether name is one of the roots, or lies below one.
func within(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(name+"/", root+"/") })
}

func TestImportsPointTowardsTheLeaves(t *testing.T) {
	aboveLeaves := []string{"proxy", "compactor", "session", "skills", "internal/wire", "net/http"}
	aboveTheStep := []string{"proxy", "internal/server", "internal/cli", "internal/sim"}
	packages := ownPackages(t)
	for root, banned := range map[string][]string{
		"contract":           aboveLeaves,
		"tokenize":           aboveLeaves,
		"baseline":           aboveLeaves,
		"compactor":          {"proxy", "internal/wire", "net/http", "os"},
		"internal/step":      aboveTheStep,
		"internal/wire":      aboveTheStep,
		"internal/step/plan": {"net/http", "context"},
	} {
		t.Run(root, func(t *testing.T) {
			checked := 0
			for name, p := range packages {
				if !within(name, root) {
					continue
				}
				checked++
				for _, imported := range p.Imports {
					if within(imported, banned...) {
						t.Errorf("%s imports %s", name, imported)
					}
				}
			}
			if checked == 0 {
				t.Errorf("there is no package in %s", root)
			}
		})
	}
}

func TestOnlyTheRegistryImportsAProtocol(t *testing.T) {
	const registry = "internal/wire/protocols"
	packages := ownPackages(t)
	var protocols []string
	for name := range packages {
		if path.Dir(name) == "internal/wire" && !within(name, registry, "internal/wire/openai", "internal/wire/sse") {
			protocols = append(protocols, name)
		}
	}
	if len(protocols) < 2 {
		t.Errorf("found only the protocols %v", protocols)
	}
	for _, protocol := range protocols {
		if !slices.Contains(packages[registry].Imports, protocol) {
			t.Errorf("%s does not list %s", registry, protocol)
		}
		for name, p := range packages {
			imports := slices.ContainsFunc(p.Imports, func(imported string) bool { return within(imported, protocol) })
			if imports && !within(name, registry, protocol) {
				t.Errorf("%s imports %s; ask %s for it", name, protocol, registry)
			}
		}
	}
}

func TestTheBinaryLinksNothingThatIsForTests(t *testing.T) {
	linked := ownPackages(t)["cmd/stateproxy"].Deps
	assert.Assert(t, slices.Contains(linked, "proxy"))
	for _, name := range linked {
		forTests := within(name, "internal/testkit", "e2e", "session/storetest", "github.com/pkoukk/tiktoken-go-loader")
		if forTests {
			t.Errorf("the binary links %s", name)
		}
	}
}

func TestNoTypeOnTheRequestPathHasTooManyMethods(t *testing.T) {
	packages := list(t, "-json=ImportPath,Dir,GoFiles,Export", "-export", "-deps", module+"proxy", module+"internal/step/...")
	files := token.NewFileSet()
	compiled := importer.ForCompiler(files, "gc", func(name string) (io.ReadCloser, error) {
		return os.Open(packages[strings.TrimPrefix(name, module)].Export)
	})
	checked := 0
	for name, p := range packages {
		if !within(name, "proxy", "internal/step") {
			continue
		}
		// Compiled packages leave out unexported types, so these are read from source.
		var sources []*ast.File
		for _, file := range p.GoFiles {
			source, err := parser.ParseFile(files, filepath.Join(p.Dir, file), nil, 0)
			assert.NilError(t, err)
			sources = append(sources, source)
		}
		typed, err := (&types.Config{Importer: compiled}).Check(module+name, files, sources, nil)
		assert.NilError(t, err)
		for _, declared := range typed.Scope().Names() {
			if typeName, ok := typed.Scope().Lookup(declared).(*types.TypeName); ok {
				checked++
				count := ownMethods(typeName.Type())
				if count > maxMethods {
					t.Errorf("%s.%s has %d methods, and may have %d", name, declared, count, maxMethods)
				}
			}
		}
	}
	assert.Assert(t, checked > 0)
}

// ownMethods counts the methods that this module declares, promoted ones included.
func ownMethods(t types.Type) (count int) {
	if !types.IsInterface(t) {
		t = types.NewPointer(t)
	}
	for method := range types.NewMethodSet(t).Methods() {
		if from := method.Obj().Pkg(); from != nil && strings.HasPrefix(from.Path(), module) {
			count++
		}
	}
	return count
}
