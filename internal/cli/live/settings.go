package live

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"teardown/config"
)

// Settings lays over base the variables that bear on a plan: the gate, the workload kinds
// and the limits. They come from the function's pod or from the caller's environment,
// where the function's other variables, such as PORT, mean something else.
func Settings(base config.Settings, lookUp func(name string) string) (config.Settings, error) {
	if kinds := lookUp("KINDS"); kinds != "" {
		if err := base.Kinds.UnmarshalText([]byte(kinds)); err != nil {
			return base, fmt.Errorf("KINDS: %w", err)
		}
	}
	base.Gate = cmp.Or(config.Gate(lookUp("GATE")), base.Gate)
	for field, value := range reflect.ValueOf(&base.Limits).Elem().Fields() {
		name := field.Tag.Get("envconfig")
		text := lookUp(name)
		if text == "" {
			continue
		}
		var err error
		switch limit := value.Addr().Interface().(type) {
		case *time.Duration:
			*limit, err = time.ParseDuration(text)
		case *int:
			*limit, err = strconv.Atoi(text)
		case *bool:
			*limit, err = strconv.ParseBool(text)
		}
		if err != nil {
			return base, fmt.Errorf("%s=%q: %w", name, text, err)
		}
	}
	return base, base.Validate()
}
