package hook

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"teardown/config"
)

var escapeLabelValue = strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace

// sum adds up the series of a Prometheus text reply that a metric selects.
func (a attempt) sum(reply []byte, selector config.Template) (sum float64, _ error) {
	text, err := a.expand(selector, escapeLabelValue)
	if err != nil {
		return 0, err
	}
	metric, err := config.ParseMetric(text)
	if err != nil {
		return 0, fmt.Errorf("metric: %w", err)
	}
	// Without the # TYPE lines every series stands alone, a histogram's _count too.
	var samples bytes.Buffer
	for line := range bytes.Lines(reply) {
		if line = bytes.TrimSpace(line); bytes.HasPrefix(line, []byte(metric.Name)) {
			samples.Write(line)
			samples.WriteByte('\n')
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&samples)
	if err != nil {
		return 0, errors.New("the reply is not in Prometheus' text format")
	}
	selected := slices.DeleteFunc(families[metric.Name].GetMetric(), func(series *dto.Metric) bool {
		return slices.ContainsFunc(metric.Labels, func(want *dto.LabelPair) bool { return labelOf(series, want.GetName()) != want.GetValue() })
	})
	if len(selected) == 0 {
		return 0, fmt.Errorf("the reply has no series %.100s", selector)
	}
	for _, series := range selected {
		sum += series.GetUntyped().GetValue()
	}
	return sum, nil
}

func labelOf(series *dto.Metric, name string) string {
	for _, label := range series.GetLabel() {
		if label.GetName() == name {
			return label.GetValue()
		}
	}
	return ""
}
