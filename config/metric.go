package config

import (
	"errors"
	"fmt"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metric selects the series that have its name and all its labels.
type Metric struct {
	Name   string
	Labels []*dto.LabelPair
}

// ParseMetric reads a selector such as in_flight{pool="main"}. Its error repeats no part
// of it, which may hold a captured value.
func ParseMetric(text string) (Metric, error) {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text + " 0\n"))
	// With a value of its own in the text, that 0 would be a timestamp.
	for name, family := range families {
		if series := family.GetMetric(); err == nil && len(families) == 1 && len(series) == 1 && series[0].TimestampMs == nil {
			return Metric{Name: name, Labels: series[0].GetLabel()}, nil
		}
	}
	return Metric{}, errors.New(`it takes a metric's name, with labels if need be, such as 'in_flight{pool="main"}'; labels are compared with = alone`)
}

func (s *scope) parseMetric(text string) (Template, error) {
	metric := Template(strings.TrimSpace(text))
	sample, err := s.sample(metric)
	switch name, _, _ := strings.Cut(text, "{"); {
	case err != nil:
		return "", err
	case len(metric) > maxHookLine:
		return "", tooLong(len(metric), maxHookLine)
	case reference.MatchString(name):
		return "", fmt.Errorf("%s has a variable in its name; only a label's value can have one", quote(text))
	}
	_, err = ParseMetric(sample)
	return metric, err
}
