package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	// collector is the service account by which the gate knows the garbage collector.
	collector   = "generic-garbage-collector"
	useAccounts = "Start kube-controller-manager with --use-service-account-credentials."

	// probePolicy lets no one but that account delete a ConfigMap with probeLabel.
	probePolicy = "teardown-probe"
	probeLabel  = "teardown.dev/probe"

	// collectWithin is how long the collector gets for the control, and probeLag how much longer for the probe.
	collectWithin = 15 * time.Second
	probeLag      = 5 * time.Second
)

// checkCollector has the real collector show its name, since its account can exist and not be used.
func (d *doctor) checkCollector(ctx context.Context) error {
	switch {
	case d.get(ctx, corev1.SchemeGroupVersion.WithResource("serviceaccounts"), metav1.NamespaceSystem, collector) == nil:
		d.add(Failed, useAccounts, "there is no service account %s/%s, so the gate cannot tell the garbage collector from anyone else", metav1.NamespaceSystem, collector)
	case d.get(ctx, admissionBindings, "", probePolicy) == nil:
		d.add(Unknown, reinstall, "its service account exists, but only the admission policy %s could show that it is used", probePolicy)
	default:
		return d.probeCollector(ctx, garbage{d.Core.ConfigMaps(d.Settings.SystemNamespace)})
	}
	return nil
}

// probeCollector makes two pieces of garbage. Any collector can delete the control,
// and only one of the right name the probe.
func (d *doctor) probeCollector(ctx context.Context, g garbage) error {
	owner := uuid.NewUUID()
	probe, control := fmt.Sprint("teardown-probe-", owner), fmt.Sprint("teardown-control-", owner)
	defer g.remove(ctx, probe, control)

	if err := g.create(ctx, probe, map[string]string{probeLabel: "true"}); err != nil {
		return err
	}
	err := g.Delete(ctx, probe, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		d.add(Unknown, reinstall+" The API server must have the ValidatingAdmissionPolicy plugin on.", "the admission policy %s is not in force", probePolicy)
		return nil
	} else if !strings.Contains(err.Error(), "'"+probePolicy+"'") {
		return err
	}
	if err := g.create(ctx, control, nil); err != nil {
		return err
	}
	for _, name := range []string{probe, control} {
		if err := g.abandon(ctx, name, owner); err != nil {
			return err
		}
	}

	switch {
	case !g.collected(ctx, control, collectWithin):
		d.add(Unknown, "Check that kube-controller-manager runs, and run doctor again.", "it has not collected a ConfigMap without an owner in %v", collectWithin)
	case !g.collected(ctx, probe, probeLag):
		d.add(Failed, useAccounts, "it does not use the service account %s/%s, so the gate does not know it and holds nothing", metav1.NamespaceSystem, collector)
	default:
		d.add(OK, "", "it deleted a probe under the service account that the gate knows it by")
	}
	return nil
}

// garbage is empty ConfigMaps for the collector to delete.
type garbage struct{ coreclient.ConfigMapInterface }

func (g garbage) create(ctx context.Context, name string, labels map[string]string) error {
	_, err := g.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}, metav1.CreateOptions{})
	return err
}

// abandon gives a ConfigMap an owner that does not exist.
func (g garbage) abandon(ctx context.Context, name string, owner types.UID) error {
	patch := fmt.Appendf(nil, `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": %q, "uid": %[1]q}]}}`, owner)
	_, err := g.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (g garbage) collected(ctx context.Context, name string, within time.Duration) bool {
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, within, true, func(ctx context.Context) (bool, error) {
		_, err := g.Get(ctx, name, metav1.GetOptions{})
		return apierrors.IsNotFound(err), nil
	}) == nil
}

// remove also runs after an interrupt. It fails mostly on what has gone already.
func (g garbage) remove(ctx context.Context, names ...string) {
	ctx = context.WithoutCancel(ctx)
	for _, name := range names {
		_, _ = g.Patch(ctx, name, types.MergePatchType, []byte(`{"metadata": {"labels": null}}`), metav1.PatchOptions{})
		_ = g.Delete(ctx, name, metav1.DeleteOptions{})
	}
}
