// Package trial is `teardown plan --try`: it asks a rule's questions of pods that are
// not stopping, and looks for what each step needs. It makes no step's call.
package trial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"teardown/config"
	"teardown/internal/cli/doctor"
	"teardown/internal/cli/plan"
	"teardown/internal/hook"
	"teardown/internal/lint"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

const (
	parallelPods = 8
	listenWithin = 15 * time.Second
)

// Network reaches the ports of pods.
type Network interface {
	Listens(ctx context.Context, pod *corev1.Pod, port uint16) (bool, error)
	Dial(ctx context.Context, pod *corev1.Pod, port uint16) (net.Conn, error)
}

// Tester acts with its user's rights.
type Tester struct {
	Hooks   *hook.Pool
	Network Network
	Secret  hook.Secret
	// SecretHidden and ExecDenied say what the user may not do.
	SecretHidden, ExecDenied bool
	// Pods are the namespace's running ones, from which a step takes its peer.
	Pods []*corev1.Pod
}

// Run tries each probe and step, for whatever reason it is, in those of the chosen pods that it may apply to.
func (t *Tester) Run(ctx context.Context, policy *config.Policy, chosen []*corev1.Pod) (findings []Observation) {
	for i := range policy.Rules {
		rule := &policy.Rules[i]
		taken := slices.DeleteFunc(slices.Clone(chosen), func(pod *corev1.Pod) bool { return policy.RuleFor(pod.Labels) != rule || config.Skipped(pod.Labels) })
		if rule.Prefer != nil {
			asked := slices.DeleteFunc(slices.Clone(taken), func(pod *corev1.Pod) bool { return !planner.Prefers(policy, ownership.NewPod(pod)) })
			findings = append(findings, t.tryStep(ctx, "rule "+rule.Name+preferPlace, rule, rule.Prefer.Hook(), asked)...)
		}
		for j, stage := range rule.Stages {
			pods := slices.DeleteFunc(slices.Clone(taken), func(pod *corev1.Pod) bool { return !rule.MayBeInStage(j, pod.Labels) })
			place := fmt.Sprintf("rule %s, stage %s, ", rule.Name, stage.Name)
			if stage.Probe != nil {
				findings = append(findings, judgeProbe(t.tryStep(ctx, place+"probe", rule, stage.Probe.Hook(), pods))...)
			}
			for k, step := range stage.Steps {
				findings = append(findings, t.tryStep(ctx, fmt.Sprintf("%sstep %d", place, k+1), rule, step, pods)...)
			}
		}
	}
	return findings
}

// judgeProbe doubts a probe to which every pod says no, as each does when its program prints an error and exits with 0.
func judgeProbe(findings []Observation) []Observation {
	if len(findings) > 0 && !slices.ContainsFunc(findings, func(f Observation) bool { return f.Yes || f.Verdict == doctor.Failed || f.Verdict == doctor.Unknown }) {
		return append(findings, Observation{Place: findings[0].Place, Verdict: doctor.Doubtful, Message: "none of these pods passes it"})
	}
	return findings
}

// tryStep gives one finding for the pods that fare alike.
func (t *Tester) tryStep(ctx context.Context, place string, rule *config.Rule, step config.Hook, pods []*corev1.Pod) (findings []Observation) {
	byPod := make([][]Observation, len(pods))
	var group errgroup.Group
	group.SetLimit(parallelPods)
	for i, pod := range pods {
		group.Go(func() error {
			byPod[i] = t.tryInPod(ctx, step, pod, t.peerOf(rule, step, pod))
			return nil
		})
	}
	_ = group.Wait() // no part of it fails
	for i, pod := range pods {
		for _, f := range byPod[i] {
			at := slices.IndexFunc(findings, func(other Observation) bool { return other.Message == f.Message })
			if at < 0 {
				f.Place = place
				at, findings = len(findings), append(findings, f)
			}
			findings[at].Pods = append(findings[at].Pods, pod.Name)
		}
	}
	return findings
}

func (t *Tester) peerOf(rule *config.Rule, step config.Hook, pod *corev1.Pod) *corev1.Pod {
	if !step.NeedsPeer() {
		return nil
	}
	group := lint.PeerGroup(rule, ownership.NewPod(pod))
	for _, other := range t.Pods {
		if other != pod && rule.Selector.Matches(other.Labels) && lint.PeerGroup(rule, ownership.NewPod(other)) == group {
			return other
		}
	}
	return nil
}

func (t *Tester) tryInPod(ctx context.Context, step config.Hook, pod, peer *corev1.Pod) (findings []Observation) {
	switch {
	case step.NeedsPeer() && peer == nil:
		return []Observation{findf(doctor.Unknown, "it needs a peer, and there is none")}
	case t.SecretHidden && step.UsesSecret():
		return []Observation{findf(doctor.Unknown, "you may not read the Secret %s", config.HookSecret)}
	}
	tried, err := t.Hooks.Trial(step, pod, peer, t.Secret, t.Network.Dial)
	if err != nil {
		return []Observation{findf(doctor.Failed, "%v", err)}
	}
	connects := false
	if step.UsesHTTP() {
		callee := pod
		if step.Peer {
			callee = peer
		}
		findings = append(findings, t.checkPort(ctx, tried, step, callee))
		connects = findings[0].Verdict == doctor.OK
	}
	if step.UsesExec() && t.ExecDenied {
		findings = append(findings, findf(doctor.Unknown, "you may not run commands in pods"))
	} else if step.Exec != nil {
		findings = append(findings, checkProgram(ctx, tried, step.Exec[0]))
	}
	for _, question := range []*config.Until{step.Unless, step.Until} {
		if question != nil && ((question.Exec == nil && connects) || (question.Exec != nil && !t.ExecDenied)) {
			findings = append(findings, ask(ctx, tried, *question))
		}
	}
	return findings
}

func (t *Tester) checkPort(ctx context.Context, tried hook.Trial, step config.Hook, callee *corev1.Pod) Observation {
	listening, cancel := context.WithTimeout(ctx, listenWithin)
	defer cancel()
	port := tried.Port()
	declared := slices.ContainsFunc(slices.Concat(callee.Spec.Containers, callee.Spec.InitContainers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == int32(port) })
	})
	switch listens, err := t.Network.Listens(listening, callee, port); {
	case err != nil:
		return findf(doctor.Unknown, "port %d could not be forwarded: %v", port, err)
	case !listens && declared:
		return findf(doctor.Doubtful, "port %d is closed, unless the server listens on the pod's IP alone, which a port-forward does not reach", port)
	case !listens:
		return findf(doctor.Failed, "port %d is closed, and the pod does not declare it", port)
	case step.Scheme != config.HTTPS:
		return findf(doctor.OK, "port %d is open", port)
	}
	if err := tried.Handshake(ctx); err != nil {
		return failure(err)
	}
	return findf(doctor.OK, "port %d is open, and its certificate is good", port)
}

func checkProgram(ctx context.Context, tried hook.Trial, program config.Template) Observation {
	switch has, err := tried.HasProgram(ctx); {
	case err != nil:
		return findf(doctor.Unknown, "sh could not look for the program %q: %v", program, err)
	case !has:
		return findf(doctor.Failed, "there is no program %q", program)
	default:
		return findf(doctor.OK, "the program %q is there", program)
	}
}

func ask(ctx context.Context, tried hook.Trial, question config.Until) Observation {
	yes, said, err := tried.Ask(ctx, question)
	if err != nil {
		return failure(err)
	}
	f := findf(doctor.OK, "%s: %s%s", plan.DescribeQuestion(question), map[bool]string{true: "yes", false: "no"}[yes], said)
	f.Yes = yes
	return f
}

func failure(err error) Observation {
	if errors.Is(err, hook.ErrNotCaptured) {
		return findf(doctor.Unknown, "it uses a value that only a step's call captures")
	}
	return findf(doctor.Failed, "%v", err)
}
