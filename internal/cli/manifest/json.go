package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// EachJSON calls do with each JSON value of a text, be they one to a line, spread
// over many or in an array. An error starts with the line on which its value does.
func EachJSON(text []byte, do func(json.RawMessage) error) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	inArray := bytes.HasPrefix(bytes.TrimSpace(text), []byte("["))
	if inArray {
		_, _ = decoder.Token() // it is the bracket
	}
	line, counted := 1, 0
	for {
		start := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], ", \t\r\n"))
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		if inArray && string(bytes.TrimSpace(text[start:])) == "]" {
			return nil
		}
		var value json.RawMessage
		err := decoder.Decode(&value)
		switch {
		case errors.Is(err, io.EOF) && !inArray:
			return nil
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("line %d: the JSON is cut short", line)
		case err != nil:
			return fmt.Errorf("line %d: not JSON: %w", line, err)
		}
		if err := do(value); err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
}
