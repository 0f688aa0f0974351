package policy

import (
	corev1 "k8s.io/api/core/v1"

	"teardown/config"
	"teardown/internal/state"
)

// Check reads one policy ConfigMap as Merge would if it were its namespace's only one.
func Check(cm *corev1.ConfigMap, limits config.Limits) (*config.Document, error) {
	if len(cm.BinaryData) > 0 {
		return nil, errBinary
	}
	var f InForce
	if err := f.add(state.KeptPolicy{Source: config.Source{Namespace: cm.Namespace, Name: cm.Name, Data: cm.Data}}, limits); err != nil {
		return nil, err
	}
	return f.Documents[0], nil
}
