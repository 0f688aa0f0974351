package replay

import (
	"encoding/json"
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
}

// ReadAnswers reads a list in YAML or JSON.
func ReadAnswers(text []byte) (answers []ScriptedAnswer, err error) {
	var mistake error
	err = manifest.EachYAML(text, func(value any, root *yaml.Node) error {
		items, ok := value.([]any)
		if !ok && value != nil {
			return errors.New(`it is not a list; start each answer with "- ", as in "- {request: GET /status, body: idle}"`)
		}
		for i := 0; i < len(items) && mistake == nil; i++ {
			answer := ScriptedAnswer{line: root.Content[i].Line, pod: "*"}
			if err := answer.read(items[i], root.Content[i]); err != nil {
				mistake = fmt.Errorf("line %d: %w", answer.line, err)
			}
			if answers = append(answers, answer); len(answers) > maxAnswers {
				return fmt.Errorf("a file may have %d answers", maxAnswers)
			}
		}
		return nil
	})
	return answers, errors.Join(mistake, err)
}

var answerFields = []string{"pod", "request", "exec", "from", "times", "status", "exit", "body"}

func (a *ScriptedAnswer) read(item any, node *yaml.Node) error {
	fields, ok := item.(map[string]any)
	if !ok {
		return errors.New("an answer is a mapping, such as {request: GET /status, body: idle}")
	}
	_, isCommand := fields["exec"]
	if _, isRequest := fields["request"]; isRequest {
		a.reply.Code = http.StatusOK
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if err := a.set(name, fields[name], manifest.Field(node, name)); err != nil {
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

// set takes text from the node where it can, since YAML would make 1.10 a number and print it as 1.1.
func (a *ScriptedAnswer) set(name string, value any, node *yaml.Node) (err error) {
	text := asText(value, node)
	switch name {
	case "pod":
		if _, err := path.Match(text, ""); err != nil || text == "" || !isScalar(value) {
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
		words, _ := value.([]any)
		for i, word := range words {
			var wordNode *yaml.Node
			if node != nil && len(node.Content) == len(words) {
				wordNode = node.Content[i]
			}
			a.command = append(a.command, asText(word, wordNode))
		}
		if len(words) == 0 {
			return errors.New("write the command's first words as a list, such as [dbctl, status]")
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

func isScalar(value any) bool {
	_, list := value.([]any)
	_, mapping := value.(map[string]any)
	return !list && !mapping
}

// asText gives a scalar as it was typed, and anything else as JSON.
func asText(value any, node *yaml.Node) string {
	if text, ok := value.(string); ok {
		return text
	}
	if node != nil && node.Kind == yaml.ScalarNode {
		return node.Value
	}
	encoded, _ := json.Marshal(value) // it was read as JSON is
	return string(encoded)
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

// answering is the answers, and how they have been used.
type answering struct {
	given map[givenBy]int
	used  map[*ScriptedAnswer]bool
	// counted grows with each use of an answer that has only so many.
	counted int
}

type givenBy struct {
	answer *ScriptedAnswer
	pod    string
}

// answer returns the first that fits, has begun and is not used up.
func (c *cluster) answer(pod string, call hook.Call) (hook.Reply, bool) {
	for i := range c.options.Answers {
		a := &c.options.Answers[i]
		key := givenBy{a, pod}
		if c.in.Now.Before(c.start.Add(a.from)) || !a.fits(pod, call) || (a.times > 0 && c.answers.given[key] == a.times) {
			continue
		}
		if c.answers.used[a] = true; a.times > 0 {
			c.answers.given[key]++
			c.answers.counted++
		}
		return a.reply, true
	}
	return hook.Reply{}, false
}

// nextAnswer is when another answer begins, or zero.
func (c *cluster) nextAnswer() (next time.Time) {
	for i := range c.options.Answers {
		if from := c.start.Add(c.options.Answers[i].from); from.After(c.in.Now) && (next.IsZero() || from.Before(next)) {
			next = from
		}
	}
	return next
}

func (c *cluster) noteUnusedAnswers() {
	for i := range c.options.Answers {
		if a := &c.options.Answers[i]; !c.answers.used[a] {
			c.Notes.Addf("The answer on line %d was never given: no call fits it, or an earlier answer does.", a.line)
		}
	}
}
