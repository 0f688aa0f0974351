package hook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"teardown/config"
	"teardown/internal/ownership"
)

func verbatim(text string) string { return text }

// expand fills in a template's variables, each escaped for where it lands.
func (a attempt) expand(template config.Template, escape func(string) string) (string, error) {
	var unknown error
	text, err := template.Expand(slices.Sorted(maps.Keys(a.values)), func(variable config.Variable) (string, error) {
		value, err := a.value(variable)
		unknown = cmp.Or(unknown, err)
		return escape(value), nil
	})
	if err != nil { // the parser has checked the name
		return "", errors.New("it uses a value that was not captured, because an earlier step did not finish")
	}
	return text, unknown
}

func (a attempt) value(variable config.Variable) (string, error) {
	switch variable {
	case config.PodName:
		return a.pod.Name, nil
	case config.PodNamespace:
		return a.pod.Namespace, nil
	case config.PodOrdinal:
		_, ordinal, ok := ownership.SplitOrdinal(a.pod.Name)
		if !ok {
			return "", fmt.Errorf("the hook uses $(%s), but the pod's name ends in no ordinal", variable)
		}
		return strconv.Itoa(ordinal), nil
	case config.PodIP:
		if !a.pod.IP.IsValid() {
			return "", fmt.Errorf("the hook uses $(%s), but the pod has no IP", variable)
		}
		return a.pod.IP.String(), nil
	case config.PeerName:
		return a.pod.PeerName, nil
	case config.PeerIP:
		return a.pod.PeerIP.String(), nil
	default:
		return a.values[variable], nil
	}
}
