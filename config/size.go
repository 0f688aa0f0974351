package config

import (
	"maps"
	"strings"
)

// MaxPolicyBytes bounds the Size of all of one namespace's policy ConfigMaps together.
const MaxPolicyBytes = 512 << 10

// WithoutExample returns the source without the key that Parse ignores.
func (s Source) WithoutExample() Source {
	if _, ok := s.Data[exampleKey]; ok {
		s.Data = maps.Clone(s.Data)
		delete(s.Data, exampleKey)
	}
	return s
}

// Size is the bytes of the keys and values that Parse reads, with YAML aliases expanded.
func (s Source) Size() (size int) {
	for key, text := range s.WithoutExample().Data {
		length := len(text)
		if strings.Contains(text, "*") {
			// Parse refuses what fails here.
			if _, expanded, err := parseYAML(text); err == nil {
				length = max(length, expanded.Bytes+expanded.Values)
			}
		}
		size += len(key) + length
	}
	return size
}
