package config

import (
	"errors"
	"fmt"
	"strings"
)

// Error is one mistake in a policy. Its text says where it is and how to fix it.
type Error struct {
	// Key is empty when the mistake is the key itself.
	Key Key
	// Line counts from 1 within the key's value, and is 0 for a one-line value.
	Line int
	// Field is the way to the mistake within a rule, such as stages[0].drain.port.
	Field string
	Err   error
}

func (e *Error) Error() string {
	var place []string
	if e.Key != "" {
		place = append(place, string(e.Key))
	}
	if e.Line > 0 {
		place = append(place, fmt.Sprintf("line %d", e.Line))
	}
	if e.Field != "" {
		place = append(place, e.Field)
	}
	if len(place) == 0 {
		return e.Err.Error()
	}
	return strings.Join(place, ", ") + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// under places err under a key.
func under(key Key, err error) *Error {
	if placed, ok := errors.AsType[*Error](err); ok && placed.Key == "" {
		return &Error{Key: key, Line: placed.Line, Field: placed.Field, Err: placed.Err}
	}
	return &Error{Key: key, Err: err}
}

func tooLong(size, most int) error {
	return fmt.Errorf("it has %d bytes; shorten it to %d", size, most)
}
