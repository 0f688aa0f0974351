package config

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A recipe is the data of a policy ConfigMap, with rules, foreground or both.
//
//go:embed recipes/*.yaml
var recipeFiles embed.FS

// Recipes lists the names of the built-in recipes.
func Recipes() []string {
	names, _ := fs.Glob(recipeFiles, "recipes/*.yaml") // fails only on a bad pattern
	for i, file := range names {
		names[i] = strings.TrimSuffix(path.Base(file), ".yaml")
	}
	slices.Sort(names)
	return names
}

func parseRecipes(text string, limits Limits) ([]*Document, error) {
	var (
		names   []string
		recipes []*Document
	)
	known := Recipes()
	for _, word := range words(text) {
		name, err := oneOf(word, "recipe", known...)
		if err != nil {
			return nil, err
		}
		if slices.Contains(names, name) {
			continue
		}
		recipe, err := loadRecipe(name, limits)
		if err != nil {
			return nil, fmt.Errorf("recipe %s does not fit this cluster, so copy and adjust it: %w", name, err)
		}
		if other := slices.IndexFunc(recipes, recipe.sharesRule); other >= 0 {
			return nil, fmt.Errorf("%s and %s are for the same pods; list only one", names[other], name)
		}
		names, recipes = append(names, name), append(recipes, recipe)
	}
	return recipes, nil
}

// sharesRule reports whether two recipes are forms of one rule, of which the second would never apply.
func (d *Document) sharesRule(other *Document) bool {
	return slices.ContainsFunc(d.values.Rules, func(rule Rule) bool {
		return slices.ContainsFunc(other.values.Rules, func(theirs Rule) bool { return theirs.Name == rule.Name })
	})
}

func loadRecipe(name string, limits Limits) (*Document, error) {
	data, err := RecipeData(name)
	if err != nil {
		return nil, err
	}
	recipe := &Document{name: PolicyName, source: "recipe " + name}
	return recipe, recipe.read(data, limits)
}

// RecipeData returns a recipe's keys, as a ConfigMap would hold them.
func RecipeData(name string) (data map[string]string, _ error) {
	file, err := recipeFiles.ReadFile("recipes/" + name + ".yaml")
	if err != nil {
		return nil, err
	}
	err = yaml.Unmarshal(file, &data)
	return data, err
}

// ParseRules reads a value of the key rules.
func ParseRules(text string, limits Limits) ([]Rule, error) { return parseRules(text, "", limits) }
