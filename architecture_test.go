package teardown

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// source is the module's Go files, tests and test/ apart, by directory.
func source(t *testing.T) map[string][]*ast.File {
	t.Helper()
	packages := map[string][]*ast.File{}
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (path == "test" || path == ".git" || entry.Name() == "testdata"):
			return filepath.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		dir := filepath.ToSlash(filepath.Dir(path))
		packages[dir] = append(packages[dir], file)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return packages
}

func imports(files []*ast.File) []string {
	var paths []string
	for _, file := range files {
		for _, spec := range file.Imports {
			path, _ := strconv.Unquote(spec.Path.Value)
			paths = append(paths, path)
		}
	}
	return paths
}

// layers go from the top down. A folder is in the layer that names it, or else in that of its parent.
var layers = [][]string{
	{".", "cmd"},
	{"internal/cli", "internal/prestop", "internal/reaper"},
	{"function"},
	{"eventing", "handlers"},
	{"internal/gate"},
	{"internal/webhook"},
	{"internal/reconciler"},
	{"internal/lint"},
	{"internal/policy", "internal/hook", "internal/report"},
	{"internal/kube", "internal/state"},
	{"internal/planner"},
	{"internal/ownership"},
	{"config"},
	{"internal/server", "internal/delivery", "internal/printable", "internal/version", "internal/yamlalias"},
}

// layerOf returns the entry of layers that a folder belongs to, and its depth.
func layerOf(t *testing.T, dir string) (entry string, depth int) {
	t.Helper()
	for entry = dir; ; entry = path.Dir(entry) {
		if depth = slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, entry) }); depth >= 0 {
			return entry, depth
		}
		if !strings.Contains(entry, "/") {
			t.Fatalf("%s is in no layer", dir)
		}
	}
}

func TestImportsPointDown(t *testing.T) {
	for dir, files := range source(t) {
		for _, imported := range imports(files) {
			target, ours := strings.CutPrefix(imported, "teardown/")
			if !ours {
				continue
			}
			from, above := layerOf(t, dir)
			if to, below := layerOf(t, target); to != from && below <= above {
				t.Errorf("%s imports %s, which is not below it", dir, target)
			}
		}
	}
}

func TestOwnershipAndThePlannerArePure(t *testing.T) {
	impure := regexp.MustCompile(`^(context|os|net|math/rand|k8s\.io/client-go|teardown/internal/)`)
	packages := source(t)
	for _, dir := range []string{"internal/ownership", "internal/planner"} {
		for _, path := range imports(packages[dir]) {
			if impure.MatchString(path) && path != "teardown/internal/ownership" {
				t.Errorf("%s imports %s", dir, path)
			}
		}
		for path, code := range read(t, dir+"/*.go") {
			if calls := find(code, `\btime\.(Now|Since|Until|After|Sleep)\(`); len(calls) > 0 {
				t.Errorf("%s reads the clock: %v", path, calls)
			}
		}
	}
}

// A template can call any method by its name, so the linker would keep them all: 16 MB more, and 12 MiB in each replica.
func TestNothingImportsTheStandardTemplates(t *testing.T) {
	for dir, files := range source(t) {
		if slices.Contains(imports(files), "text/template") || slices.Contains(imports(files), "html/template") {
			t.Errorf("%s has to use the copy that calls no methods, as internal/cli/suggest does", dir)
		}
	}
}

func TestEveryPackageSaysItsJob(t *testing.T) {
	for dir, files := range source(t) {
		if !slices.ContainsFunc(files, func(file *ast.File) bool { return file.Doc != nil }) {
			t.Errorf("%s has no package comment", dir)
		}
	}
}

func TestTheFunctionImportsNoCommand(t *testing.T) {
	for dir, files := range source(t) {
		if dir == "cmd/teardown" || strings.HasPrefix(dir, "internal/cli/") {
			continue
		}
		for _, path := range imports(files) {
			if strings.HasPrefix(path, "teardown/internal/cli/") {
				t.Errorf("%s imports %s", dir, path)
			}
		}
	}
}

func TestNoTwoPackagesExportATypeOfTheSameName(t *testing.T) {
	checked := regexp.MustCompile(`^(internal/.*|config|function|handlers|eventing)$`)
	packages, exporters := source(t), map[string]string{}
	for _, dir := range slices.Sorted(maps.Keys(packages)) {
		if !checked.MatchString(dir) {
			continue
		}
		for _, file := range packages[dir] {
			for node := range ast.Preorder(file) {
				// An alias is the same type.
				if spec, ok := node.(*ast.TypeSpec); ok && spec.Name.IsExported() && !spec.Assign.IsValid() {
					if other, taken := exporters[spec.Name.Name]; taken && other != dir && !slices.Contains([]string{"Result", "Reason"}, spec.Name.Name) {
						t.Errorf("%s and %s both export the type %s", other, dir, spec.Name)
					}
					exporters[spec.Name.Name] = dir
				}
			}
		}
	}
}
