package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"teardown/config"
	"teardown/internal/ownership"
)

// refusalPrefix is how the admission policy teardown-pods-first tells, from a
// namespace's conditions, that its pods are still held.
const refusalPrefix = "held by '" + config.GateName + "': "

// attemptOf reads a review's request. It sets everything but Trusted.
func attemptOf(request *admissionv1.AdmissionRequest) (Attempt, error) {
	attempt := Attempt{Namespace: request.Namespace, Name: request.Name, User: request.UserInfo.Username}
	switch {
	case request.Operation == admissionv1.Create && request.Resource.Resource == "pods" && request.SubResource == "eviction":
		var eviction policyv1.Eviction
		if err := json.Unmarshal(request.Object.Raw, &eviction); err != nil {
			return Attempt{}, fmt.Errorf("reading the eviction: %w", err)
		}
		attempt.Eviction, attempt.Options = true, ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{})
		attempt.Released = eviction.Annotations[config.ReleasedAnnotation] == "true"
	case request.Operation == admissionv1.Delete:
		object, err := objectOf(schema.GroupVersionKind(request.Kind), request.OldObject.Raw)
		if err != nil {
			return Attempt{}, fmt.Errorf("reading oldObject: %w", err)
		}
		// The delete of a collection, which is how a namespace is emptied, names no object.
		attempt.Object, attempt.Name = object, object.Name
		if len(request.Options.Raw) > 0 {
			if err := json.Unmarshal(request.Options.Raw, &attempt.Options); err != nil {
				return Attempt{}, fmt.Errorf("reading the options: %w", err)
			}
		}
	default:
		return Attempt{}, errors.New("the request is neither a delete nor an eviction")
	}
	if attempt.Namespace == "" || attempt.Name == "" {
		return Attempt{}, errors.New("the request names no object in a namespace")
	}
	// An eviction whose body asks for a dry run arrives with dryRun false.
	attempt.DryRun = ptr.Deref(request.DryRun, false) || len(attempt.Options.DryRun) > 0
	return attempt, nil
}

func objectOf(kind schema.GroupVersionKind, raw []byte) (*ownership.Object, error) {
	if kind.GroupKind() == ownership.Pod {
		var pod corev1.Pod
		err := json.Unmarshal(raw, &pod)
		return ownership.NewPod(&pod), err
	}
	var object metav1.PartialObjectMetadata
	err := json.Unmarshal(raw, &object)
	return ownership.NewObject(kind, &object), err
}

// decide answers a delete or an eviction. It sets no retryAfterSeconds, on which client-go would retry behind its caller's back.
func (s *Server) decide(ctx context.Context, request *admissionv1.AdmissionRequest, trusted bool) (*admissionv1.AdmissionResponse, result, error) {
	attempt, err := attemptOf(request)
	if err != nil {
		return nil, invalid, err
	}
	attempt.Trusted = trusted
	answer := s.decider.Decide(ctx, attempt)
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: answer.Code == 0}
	switch {
	case !response.Allowed:
		response.Result = &metav1.Status{Status: metav1.StatusFailure, Code: answer.Code, Message: refusalPrefix + answer.Message}
		if answer.Code == http.StatusTooManyRequests {
			response.Result.Reason = metav1.StatusReasonTooManyRequests
		}
		return response, held, nil
	case answer.Accepted:
		if response.Patch, err = dryRunPatch(request.Object.Raw); err != nil {
			return nil, invalid, fmt.Errorf("making the eviction a dry run: %w", err)
		}
		response.PatchType, response.Warnings = new(admissionv1.PatchTypeJSONPatch), []string{answer.Message}
		return response, accepted, nil
	default:
		return response, allowed, nil
	}
}

// dryRunPatch leaves an Eviction's other options alone, also those that this build does not know.
func dryRunPatch(raw []byte) ([]byte, error) {
	var eviction policyv1.Eviction
	if err := json.Unmarshal(raw, &eviction); err != nil {
		return nil, err
	}
	if eviction.DeleteOptions == nil {
		return []byte(`[{"op": "add", "path": "/deleteOptions", "value": {"dryRun": ["All"]}}]`), nil
	}
	return []byte(`[{"op": "add", "path": "/deleteOptions/dryRun", "value": ["All"]}]`), nil
}
