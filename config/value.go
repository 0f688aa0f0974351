package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// maxQuoted is how many characters of a bad value an error repeats.
const maxQuoted = 60

// quote makes a user's text safe for an Event, a log line or a terminal.
func quote(text string) string {
	if short := fmt.Sprintf("%.*s", maxQuoted, text); len(short) < len(text) {
		text = short + "..."
	}
	return strconv.Quote(text)
}

// fold reduces a word to what sets it apart, so that reverse-ordinal,
// ReverseOrdinal and reverse_ordinal are one word.
func fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, word)
}

// oneOf returns the valid word that text spells, or an error with the nearest one.
func oneOf[T ~string](text, what string, valid ...T) (T, error) {
	folded := fold(text)
	if i := slices.IndexFunc(valid, func(word T) bool { return fold(string(word)) == folded }); i >= 0 {
		return valid[i], nil
	}
	folded = fmt.Sprintf("%.*s", maxQuoted, folded) // the distance costs the product of the lengths
	distance := func(word T) int { return levenshtein.ComputeDistance(folded, fold(string(word))) }
	nearest := slices.MinFunc(valid, func(a, b T) int { return distance(a) - distance(b) })
	if distance(nearest) <= len(nearest)/2 {
		return "", fmt.Errorf("unknown %s %s; did you mean %q?", what, quote(strings.TrimSpace(text)), nearest)
	}
	words := make([]string, len(valid))
	for i, word := range valid {
		words[i] = string(word)
	}
	return "", fmt.Errorf("unknown %s %s; use one of %s", what, quote(strings.TrimSpace(text)), strings.Join(words, ", "))
}

func parseBool(text string) (bool, error) {
	word, err := oneOf(text, "value", "true", "false")
	return word == "true", err
}

var (
	// Three decimals are left out: 1.000 is a thousand to many people.
	bareSeconds = regexp.MustCompile(`^\+?\d+(\.\d{1,2})?$`)
	splitNumber = regexp.MustCompile(`\d\s+\d`)
	wholeDays   = regexp.MustCompile(`^\d{1,5}d`)
	unitWord    = regexp.MustCompile(`[a-z]+`)
	unitSymbols = map[string]string{
		"sec": "s", "secs": "s", "second": "s", "seconds": "s",
		"min": "m", "mins": "m", "minute": "m", "minutes": "m",
		"hr": "h", "hrs": "h", "hour": "h", "hours": "h",
		"day": "d", "days": "d",
	}
)

// ParseDuration reads Go's durations, and also "30", "30 S", "5 minutes" and "1d12h".
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	spelled := strings.ToLower(strings.Join(strings.Fields(text), " "))
	if !splitNumber.MatchString(spelled) {
		spelled = strings.ReplaceAll(spelled, " ", "")
	}
	if bareSeconds.MatchString(spelled) {
		spelled += "s"
	}
	spelled = unitWord.ReplaceAllStringFunc(spelled, func(word string) string {
		if symbol, ok := unitSymbols[word]; ok {
			return symbol
		}
		return word
	})
	spelled = wholeDays.ReplaceAllStringFunc(spelled, func(days string) string {
		count, _ := strconv.Atoi(strings.TrimSuffix(days, "d")) // it has at most five digits
		return strconv.Itoa(24*count) + "h"
	})
	duration, err := time.ParseDuration(spelled)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%s is not a duration; write one like 30s, 5m or 1h30m", quote(text))
	}
	return duration, nil
}

// formatDuration prints 6h where time.Duration prints 6h0m0s.
func formatDuration(duration time.Duration) string {
	text := duration.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
