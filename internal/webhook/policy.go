package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PolicyChecker refuses a policy ConfigMap with an error. It is called concurrently.
type PolicyChecker interface {
	CheckPolicy(context.Context, *corev1.ConfigMap) (warnings []string, _ error)
}

// checkPolicy answers a write of a policy ConfigMap. Warnings tell of the namespace, so a stranger gets no check.
func (s *Server) checkPolicy(ctx context.Context, request *admissionv1.AdmissionRequest, trusted bool) (*admissionv1.AdmissionResponse, result, error) {
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	if !trusted {
		return response, allowed, nil
	}
	var cm corev1.ConfigMap
	err := json.Unmarshal(request.Object.Raw, &cm)
	if err != nil {
		return nil, invalid, fmt.Errorf("reading the ConfigMap: %w", err)
	}
	if response.Warnings, err = s.policies.CheckPolicy(ctx, &cm); err == nil {
		return response, allowed, nil
	}
	response.Allowed, response.Result = false, &metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusBadRequest, Reason: metav1.StatusReasonBadRequest,
		Message: fmt.Sprintf("ConfigMap %s/%s: %s", cm.Namespace, cm.Name, strings.ReplaceAll(err.Error(), "\n", "; ")),
	}
	return response, refused, nil
}
