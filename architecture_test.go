package teardown

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var positions = token.NewFileSet()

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
		file, err := parser.ParseFile(positions, path, nil, parser.ParseComments)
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

func TestImportsPointDown(t *testing.T) {
	layers := []string{".", "cmd", "function", "eventing", "handlers", "internal", "config"}
	layer := func(dir string) int {
		top, _, _ := strings.Cut(dir, "/")
		return slices.Index(layers, top)
	}
	for dir, files := range source(t) {
		for _, path := range imports(files) {
			if target, ours := strings.CutPrefix(path, "teardown/"); ours && layer(target) < layer(dir) {
				t.Errorf("%s imports %s, which is above it", dir, target)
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
		for _, file := range files {
			name := filepath.ToSlash(positions.File(file.Pos()).Name())
			for _, path := range imports([]*ast.File{file}) {
				// The released replay helpers forward from this one file.
				if strings.HasPrefix(path, "teardown/internal/cli/") && name != "eventing/replay.go" {
					t.Errorf("%s imports %s", name, path)
				}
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
