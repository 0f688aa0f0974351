package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"teardown/internal/cli/manifest"
	"teardown/internal/cli/replay"
	"teardown/internal/cli/term"
	"teardown/internal/delivery"
)

// quotedBytes is how much of a refusal --to shows.
const quotedBytes = 256

type replayOptions struct {
	files
	output              format
	expect, to, answers string
	stopTime, drainTime time.Duration
}

func newReplayCommand(c *connection) *cobra.Command {
	var o replayOptions
	command := &cobra.Command{
		Use:         "replay EVENTS --state FILE",
		Annotations: map[string]string{endsAtOnce: ""},
		Short:       "Run a recording through the planner, without a cluster, and print the timeline",
		Long: `Run a recording through the function's decoder, gate and planner on a virtual clock,
without a cluster, and print the timeline. It is the same every time.

An event is a CloudEvent in JSON, or an HTTP request as {"headers": ..., "body": ...}.
An update of a workload replays as a scale-in or a rollout, and an event about a
policy/v1 Eviction as an eviction. With no Namespace in the state, the mode is enforce.
An owner that the state lacks is alive.

--answers is a list of up to 1,000 replies. A call gets the first that fits it.
  request, exec   a path, with or without method and query; a command's first words
  pod             a name, or a pattern such as db-* (default: any)
  from, times     when it begins to apply, and how often each pod gives it
  status, exit    the reply's status (200), or the command's exit code (0)
  body            the reply or the output; a mapping or a list is sent as JSON

With --output json, each line has at (in seconds), action, apiVersion, kind and name,
and where they apply message, reason, finalizer, graceSeconds and propagation.
  event                             the recording changed the object
  delete, evict, drain              the function did that, or started a step
  add-finalizer, remove-finalizer   the function changed its own finalizer
  report                            the function wrote an Event
  call                              a request or a command got a new reply
  answer                            the gate told an evictor yes or 429
  stop                              the gate let a delete or an eviction through
  collect, orphan                   the garbage collector did that
  gone                              the object ceased to exist`,
		Example: `  teardown replay events.jsonl --state state.json
  teardown replay events.jsonl --state state.json --config policy.yaml --expect timeline.txt
  teardown replay events.jsonl --to http://localhost:8080`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if o.stopTime < 0 || o.drainTime < 0 {
				return usageError{errors.New("--stop-time and --drain-time cannot be negative")}
			}
			if command.Flags().Changed("to") {
				return o.send(command, args[0])
			}
			return o.replay(command, c, args[0])
		},
	}
	flags := command.Flags()
	flags.StringArrayVar(&o.state, "state", nil, "a `file` with the namespace's objects as they were before the events; can be repeated")
	flags.StringVar(&o.expect, "expect", "", "fail with a diff unless the timeline is the one in this `file`")
	flags.DurationVar(&o.stopTime, "stop-time", 0, "how long each pod takes to exit, within its grace (default: as recorded, else all its grace)")
	flags.DurationVar(&o.drainTime, "drain-time", 0, "how long each step of a drain takes")
	flags.StringVar(&o.answers, "answers", "", "a `file` of the pods' replies to steps and probes (default: each step succeeds)")
	flags.StringVar(&o.to, "to", "", "send the events to the function at this `URL` instead")
	o.offerConfig(command)
	o.output.offer(command)
	command.MarkFlagsOneRequired("state", "to")
	for _, flag := range []string{"config", "expect", "stop-time", "drain-time", "answers", "output"} {
		command.MarkFlagsMutuallyExclusive("to", flag)
	}
	return command
}

// parseFile puts the file's name before a mistake in it.
func parseFile[T any](command *cobra.Command, path string, parse func(text []byte) (T, error)) (parsed T, _ error) {
	text, err := manifest.ReadText(path, command.InOrStdin())
	if err != nil {
		return parsed, err
	}
	if parsed, err = parse(text); err != nil {
		return parsed, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}

func (o *replayOptions) replay(command *cobra.Command, c *connection, path string) error {
	events, err := parseFile(command, path, replay.ReadChanges)
	if err != nil {
		return err
	}
	namespace := ""
	for _, e := range events {
		namespace = cmp.Or(namespace, e.Namespace)
	}
	state, err := o.read(command, c, namespace)
	warner := newWarner(command)
	warner.warn(o.warnings...)
	if err != nil {
		return err
	}
	options := replay.Assumptions{DrainTime: o.drainTime}
	if command.Flags().Changed("answers") {
		if options.Answers, err = parseFile(command, o.answers, replay.ReadAnswers); err != nil {
			return err
		}
	}
	if command.Flags().Changed("stop-time") {
		options.StopTime = &o.stopTime
	}
	result, err := replay.Run(command.Context(), state, events, options)
	if err != nil {
		return err
	}
	warner.warn(append(state.Notes, result.Notes...)...)
	if command.Flags().Changed("expect") {
		return o.compare(command, result.Timeline)
	}
	if len(result.Timeline) == 0 {
		warner.printer.Linef("Nothing happens: %s, and none deletes an object of the state.", term.Count(len(events), "event"))
	}
	if o.output == asJSON {
		_, err = command.OutOrStdout().Write(result.Timeline.JSONLines())
		return err
	}
	return write(command.OutOrStdout(), o.output, result.Timeline, func(p *term.Printer) { p.Lines(result.Timeline.Text()) })
}

func (o *replayOptions) compare(command *cobra.Command, timeline replay.Timeline) error {
	diff, err := parseFile(command, o.expect, func(saved []byte) ([]byte, error) { return timeline.Diff(o.expect, saved) })
	if err != nil {
		return err
	}
	out := term.New(command.OutOrStdout())
	if out.Lines(term.Split(string(diff))); len(diff) > 0 {
		return errors.New("the timeline differs from " + o.expect)
	}
	out.Linef("The timeline matches %s.", o.expect)
	return out.Err()
}

// send checks the whole recording first, so that a bad one is not half sent.
func (o *replayOptions) send(command *cobra.Command, path string) error {
	if address, err := url.Parse(o.to); err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return usageError{errors.New("--to takes an http or https URL, such as http://localhost:8080")}
	}
	events, err := parseFile(command, path, replay.ReadEvents)
	if err != nil {
		return err
	}
	client := delivery.NewClient(30 * time.Second)
	for i, e := range events {
		if err := delivery.Send(command.Context(), client, o.to, e, quotedBytes); err != nil {
			return fmt.Errorf("event %d of %d: %w", i+1, len(events), err)
		}
	}
	out := term.New(command.OutOrStdout())
	out.Linef("Sent %s.", term.Count(len(events), "event"))
	return out.Err()
}
