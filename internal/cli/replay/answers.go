package replay

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"teardown/config"
	"teardown/internal/cli/manifest"
	"teardown/internal/hook"
	"teardown/internal/lint"
)

// maxAnswers bounds the work of finding one, which is done for every call.
const maxAnswers = 1000

// ScriptedAnswer is what some pods say to a request or a command.
type ScriptedAnswer struct {
	line int
	// pod is a glob.
	pod string
	// An empty method is any. A target without a query matches any query, and command is a prefix.
	method, target string
	command        []string
	// from is the time since the first event before which it is not given.
	from time.Duration
	// times is how often each pod gives it, or 0 for always.
	times int
	reply hook.Reply
	// given counts its uses by each pod.
	given map[string]int
}

// ReadAnswers reads a list in YAML or JSON.
func ReadAnswers(text []byte) ([]ScriptedAnswer, error) {
	var items []*yaml.Node
	err := manifest.EachYAML(text, func(value any, root *yaml.Node) error {
		if root.Kind != yaml.SequenceNode && value != nil {
			return errors.New(`it is not a list; start each answer with "- ", as in "- {request: GET /status, body: idle}"`)
		}
		items = append(items, root.Content...)
		return nil
	})
	if len(items) > maxAnswers {
		return nil, fmt.Errorf("a file may have %d answers", maxAnswers)
	}
	answers := make([]ScriptedAnswer, len(items))
	for i, item := range items {
		if err := answers[i].read(item); err != nil {
			return nil, fmt.Errorf("line %d: %w", item.Line, err)
		}
	}
	if len(answers) == 0 && err == nil {
		return nil, errors.New("there is no answer in it")
	}
	return answers, err
}

var answerFields = []string{"pod", "request", "exec", "from", "times", "status", "exit", "body"}

func (a *ScriptedAnswer) read(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return errors.New("an answer is a mapping, such as {request: GET /status, body: idle}")
	}
	a.line, a.pod = node.Line, "*"
	fields := manifest.Fields(node)
	isCommand := fields["exec"] != nil
	if !isCommand {
		a.reply.Code = http.StatusOK
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if err := a.set(name, fields[name]); err != nil {
			return fmt.Errorf("%.60s: %w", name, err)
		}
	}
	switch {
	case isCommand == (a.target != ""):
		return errors.New(`give either "request" or "exec"`)
	case (isCommand && fields["status"] != nil) || (!isCommand && fields["exit"] != nil):
		return errors.New(`a request has a "status", and a command an "exit" code`)
	}
	return nil
}

func (a *ScriptedAnswer) set(name string, node *yaml.Node) (err error) {
	text := manifest.TextOf(node)
	switch name {
	case "pod":
		if _, err := path.Match(text, ""); err != nil || text == "" || node.Kind != yaml.ScalarNode {
			return errors.New("write one pod's name, or a pattern such as db-*")
		}
		a.pod = text
	case "request":
		words := strings.Fields(text)
		if len(words) == 2 {
			a.method, words = strings.ToUpper(words[0]), words[1:]
		}
		if len(words) != 1 || !strings.HasPrefix(words[0], "/") {
			return errors.New("write a path, or a method and a path, such as GET /status")
		}
		a.target = words[0]
	case "exec":
		if node.Kind != yaml.SequenceNode || len(node.Content) == 0 {
			return errors.New("write the command's first words as a list, such as [dbctl, status]")
		}
		for _, word := range node.Content {
			a.command = append(a.command, manifest.TextOf(word))
		}
	case "from":
		a.from, err = config.ParseDuration(text)
	case "times":
		a.times, err = number(text, 1, math.MaxInt32)
	case "status":
		a.reply.Code, err = number(text, 200, 599)
	case "exit":
		a.reply.Code, err = number(text, 0, 255)
	case "body":
		a.reply.Body = text
	default:
		if meant := lint.Nearest(name, answerFields); meant != "" {
			return fmt.Errorf("unknown field; did you mean %q?", meant)
		}
		return errors.New("unknown field; use one of " + strings.Join(answerFields, ", "))
	}
	return err
}

func number(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%.60q is not a whole number from %d to %d", text, least, most)
	}
	return n, nil
}

func (a *ScriptedAnswer) fits(pod string, call hook.Call) bool {
	if named, _ := path.Match(a.pod, pod); !named { // set has checked the pattern
		return false
	}
	if a.command != nil {
		return len(call.Command) >= len(a.command) && slices.Equal(call.Command[:len(a.command)], a.command)
	}
	bare, _, _ := strings.Cut(call.Target, "?")
	return (a.method == "" || a.method == call.Method) && (a.target == call.Target || a.target == bare)
}

// answer returns the first that fits, has begun and is not used up.
func (c *cluster) answer(pod string, call hook.Call) (hook.Reply, bool) {
	for i := range c.answers {
		a := &c.answers[i]
		if c.in.Now.Before(c.start.Add(a.from)) || !a.fits(pod, call) || (a.times > 0 && a.given[pod] == a.times) {
			continue
		}
		if a.given[pod]++; a.times > 0 {
			c.spent++
		}
		return a.reply, true
	}
	return hook.Reply{}, false
}

// nextAnswer is when another answer begins, or zero.
func (c *cluster) nextAnswer() (next time.Time) {
	for i := range c.answers {
		if from := c.start.Add(c.answers[i].from); from.After(c.in.Now) && (next.IsZero() || from.Before(next)) {
			next = from
		}
	}
	return next
}

func (c *cluster) noteUnusedAnswers() {
	for i := range c.answers {
		if a := &c.answers[i]; len(a.given) == 0 {
			c.Notes.Addf("The answer on line %d was never given: no call fits it, or an earlier answer does.", a.line)
		}
	}
}
