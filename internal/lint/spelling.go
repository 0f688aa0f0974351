package lint

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the first known word of which the typed one may be a misspelling, or "".
func Nearest(typed string, known []string) (nearest string) {
	least := min(2, 1+len(typed)/5) + 1
	for _, word := range known {
		// The distance costs the product of the lengths.
		if max(len(word)-len(typed), len(typed)-len(word)) >= least {
			continue
		}
		if distance := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(word)); distance < least {
			nearest, least = word, distance
		}
	}
	return nearest
}

// didYouMean is a clause to append, or empty.
func didYouMean(typed string, known []string) string {
	if nearest := Nearest(typed, known); typed != "" && nearest != "" && nearest != typed {
		return fmt.Sprintf(" (did you mean %s?)", nearest)
	}
	return ""
}
