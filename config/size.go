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
		var expanded yamlSize
		if strings.Contains(text, "*") {
			// Parse refuses what fails here.
			documents, _ := parseYAML(text)
			for _, document := range documents {
				_ = expanded.add(document.Node, 0)
			}
		}
		size += len(key) + max(len(text), expanded.bytes+expanded.nodes)
	}
	return size
}
