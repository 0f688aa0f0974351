package replay

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"go.yaml.in/yaml/v3"

	"teardown/internal/cli/manifest"
	"teardown/internal/cli/term"
)

// Diff compares the timeline with one that was saved as text, JSON or YAML. It is
// empty if they say the same, whatever an editor did to the white space.
func (t Timeline) Diff(name string, saved []byte) ([]byte, error) {
	var want Timeline
	var err error
	switch saved = bytes.TrimSpace(saved); {
	case bytes.HasPrefix(saved, []byte("{")), bytes.HasPrefix(saved, []byte("[")):
		err = manifest.EachJSON(saved, func(value json.RawMessage) error {
			want = append(want, Action{})
			return decodeStrictly(value, &want[len(want)-1])
		})
	case bytes.HasPrefix(saved, []byte("-")):
		err = manifest.EachYAML(saved, func(value any, _ *yaml.Node) error {
			encoded, err := json.Marshal(value)
			return cmp.Or(err, decodeStrictly(encoded, &want))
		})
	default:
		return diff.Diff(name, squeezed(term.Split(string(saved))), "replay", squeezed(t.Text())), nil
	}
	if err != nil {
		return nil, fmt.Errorf("not a timeline: %w", err)
	}
	return diff.Diff(name, want.JSONLines(), "replay", t.JSONLines()), nil
}

func decodeStrictly[T any](encoded []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// squeezed drops blank lines and comments, and leaves one space between words.
func squeezed(lines []string) (result []byte) {
	for _, line := range lines {
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' {
			result = fmt.Appendln(result, strings.Join(words, " "))
		}
	}
	return result
}
