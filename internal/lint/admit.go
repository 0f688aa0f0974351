package lint

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/policy"
	"teardown/internal/printable"
)

const (
	// surveyWithin is how long a write is kept waiting for its warnings.
	surveyWithin = 2 * time.Second
	// maxSurveys bounds what those who write policies can make the function read and hold at once.
	maxSurveys = 2
)

// Admission checks policy ConfigMaps as they are written.
type Admission struct {
	client   *kube.Client
	settings config.Settings
	// surveys holds a token for each namespace that is being read.
	surveys chan struct{}
}

// NewAdmission makes no request yet.
func NewAdmission(client *kube.Client, settings config.Settings) *Admission {
	return &Admission{client: client, settings: settings, surveys: make(chan struct{}, maxSurveys)}
}

// CheckPolicy returns an error for a ConfigMap that the function would refuse, and else what
// is probably wrong with it. What cannot be read in time costs only the warnings.
func (a *Admission) CheckPolicy(ctx context.Context, cm *corev1.ConfigMap) (warnings []string, _ error) {
	document, err := policy.Check(cm, a.settings.Limits)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(kube.LowPriority(ctx), surveyWithin)
	defer cancel()
	select {
	case a.surveys <- struct{}{}:
		defer func() { <-a.surveys }()
		warnings, err = a.warnings(ctx, cm.Namespace, config.Resolve(nil, []*config.Document{document}, a.settings.Limits))
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		logging.FromContext(ctx).Warnw("Could not check a policy against its namespace", "namespace", cm.Namespace, "error", err)
	}
	return warnings, nil
}

func (a *Admission) warnings(ctx context.Context, namespace string, written config.Policy) (warnings []string, _ error) {
	_, events, err := policy.ForegroundKinds(a.client.RESTMapper, written, ownership.Ref{})
	for _, event := range events {
		warnings = append(warnings, printable.Line(event.Message))
	}
	// The cluster's defaults are not about the pods beside them.
	if err != nil || len(written.Rules) == 0 || namespace == a.settings.SystemNamespace {
		return warnings, err
	}
	survey := Survey{Client: a.client, Settings: a.settings, AsFunction: a.client}
	in, err := survey.Read(ctx, namespace, written)
	// An install writes its policy first, when there is no pod to judge by.
	if err != nil || !slices.ContainsFunc(in.Items, func(item Item) bool { return item.IsPod() }) {
		return warnings, err
	}
	problems := Check(in)
	// What is wrong without these rules is not this ConfigMap's doing.
	in.Policy.Rules = nil
	others := Check(in)
	for _, problem := range problems {
		if !slices.Contains(others, problem) {
			warnings = append(warnings, printable.Line(problem.Message))
		}
	}
	return warnings, nil
}
