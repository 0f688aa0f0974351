package hook

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"teardown/config"
)

// Calls are the ports and paths to which some steps send their credentials.
type Calls struct{ ports, paths []string }

// variableEnd matches from the first variable of a path, or from a character that a list of
// paths or a shell would take for more than text.
var variableEnd = regexp.MustCompile(`(?s)[^\w/.~:;@=+-].*`)

// With returns the calls, and those of a step to a port.
func (c Calls) With(step config.Hook, port uint16) Calls {
	c.ports = adding(c.ports, strconv.Itoa(int(port)))
	for _, target := range targetsOf(step) {
		c.paths = adding(c.paths, variableEnd.ReplaceAllLiteralString(target.Path, "*"))
	}
	return c
}

func adding(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(slices.Clip(list), item)
}

// targetsOf returns what a step requests over HTTP, with its variables unexpanded.
func targetsOf(step config.Hook) (targets []*url.URL) {
	for _, action := range step.Actions() {
		// A command has no path.
		if target, err := url.ParseRequestURI(string(action.Path)); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

// CheckLimits refuses credentials whose Secret does not say where they may go, since whoever
// can write a ConfigMap could then make any call with them. Its error has the command that allows these calls.
func (s Secret) CheckLimits(namespace, name string, calls Calls) error {
	c := credentials{secret: s, name: name}
	if name == "" || !slices.ContainsFunc([]string{keyToken, keyPassword, keyAuthorization, keyKey}, c.has) {
		return nil // a CA is sent nowhere
	}
	missing := map[string]string{}
	for suffix, values := range map[string][]string{keyPorts: calls.ports, keyPaths: calls.paths} {
		if !c.has(suffix) {
			missing[c.key(suffix)] = strings.Join(values, ", ")
		}
	}
	if len(missing) == 0 {
		return nil
	}
	patch, _ := json.Marshal(missing) // strings always encode
	return c.failf(`must have %s and %s, or its credentials are not sent; run kubectl patch secret %s -n %s --patch '{"stringData":%s}' if these calls may have them`,
		c.key(keyPorts), c.key(keyPaths), config.HookSecret, namespace, patch)
}
