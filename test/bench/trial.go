package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"teardown/test/harness"
)

type unit string

const (
	secondsUnit unit = "s"
	millis      unit = "ms"
	mebibytes   unit = "MiB"
	perSecond   unit = "/s"
	perMinute   unit = "a minute"
	plain       unit = ""
	perPod      unit = "a pod"
)

// The series that others are compared with, or that are the function's own.
const (
	withFunction = "teardown"
	stock        = "stock"
	byCollector  = "the collector"
)

// series is one thing measured, with a sample from each repeat.
type series struct {
	Name    string    `json:"name"`
	Unit    unit      `json:"unit"`
	Samples []float64 `json:"samples"`
}

// result is all that a row has measured.
type result struct {
	Series []*series `json:"series"`
	// Load is the machine's one-minute load average at each sample.
	Load   []float64     `json:"load"`
	Took   time.Duration `json:"took"`
	Failed bool          `json:"failed"`
}

func (r *result) find(name string) *series {
	if i := slices.IndexFunc(r.Series, func(s *series) bool { return s.Name == name }); i >= 0 {
		return r.Series[i]
	}
	return nil
}

func (r *result) save(folder, name string) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, name+".json"), text, 0o644)
}

// trial is one repeat of a row, with the cluster to itself.
type trial struct {
	harness.T
	function *harness.Function
	result   *result
	// repeat counts from 0.
	repeat int
}

// inRotation takes the samples in another order in each repeat, so that none always has the busier cluster.
func (t *trial) inRotation(samples ...func()) {
	for i := range samples {
		samples[(i+t.repeat)%len(samples)]()
	}
}

func (t *trial) record(name string, u unit, value float64) {
	s := t.result.find(name)
	if s == nil {
		s = &series{Name: name, Unit: u}
		t.result.Series = append(t.result.Series, s)
	}
	s.Samples = append(s.Samples, value)
	t.result.Load = append(t.result.Load, t.readNumber("/proc/loadavg", ""))
	t.Logf("  %s: %s %s", name, figure(value), u)
}

func (t *trial) recordTime(name string, d time.Duration) { t.record(name, secondsUnit, d.Seconds()) }

// The fields of /proc/PID/status for resident memory.
const (
	residentNow  = "VmRSS:"
	residentPeak = "VmHWM:"
)

// recordMemory takes the replica that has the most, since each has a limit of its own.
func (t *trial) recordMemory(name, field string) {
	var most float64
	for _, pid := range t.function.PIDs() {
		most = max(most, t.readNumber(fmt.Sprintf("/proc/%d/status", pid), field))
	}
	t.record(name, mebibytes, most/1024)
}

// readNumber reads the number that follows a label in a file.
func (t *trial) readNumber(path, label string) float64 {
	text, err := os.ReadFile(path)
	harness.Check(t, err)
	_, rest, _ := strings.Cut(string(text), label)
	var number float64
	_, err = fmt.Sscan(rest, &number)
	harness.Check(t, err)
	return number
}

// latest is the last of the times at which something happened to the pods.
func latest(pods []*harness.Pod, when func(*harness.Pod) time.Time) time.Time {
	var last time.Time
	for _, pod := range pods {
		if at := when(pod); at.After(last) {
			last = at
		}
	}
	return last
}

func inMillis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
