package harness

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Who deletes things.
const (
	FunctionUser            = "system:serviceaccount:" + SystemNamespace + ":" + functionName
	CollectorUser           = controllerPrefix + "generic-garbage-collector"
	NamespaceControllerUser = controllerPrefix + "namespace-controller"
	AdminUser               = "admin"

	controllerPrefix = "system:serviceaccount:kube-system:"
)

// Request is an entry of the audit log, which holds every delete and all that the function asks.
type Request struct {
	// At is when the API server received it, and Answered when it replied.
	At        time.Time
	Answered  time.Time
	User      string
	Verb      string
	Namespace string
	// Resource is a plural without its group, so "services" may be of either Group.
	Resource    string
	Subresource string
	Group       string
	Name        string
	Code        int
	Grace       *int64
	Propagation metav1.DeletionPropagation
	DryRun      bool
	// IfUID and IfVersion are its preconditions, if any.
	IfUID     types.UID
	IfVersion string
}

// Deleted reports whether the request is a delete that the API server carried out.
func (r Request) Deleted() bool {
	return strings.HasPrefix(r.Verb, "delete") && r.Code < http.StatusMultipleChoices && !r.DryRun
}

func (r Request) String() string {
	text := fmt.Sprintf("%s %s %s/%s by %s: %d %s", r.At.Format("15:04:05.000"), r.Verb, r.Resource, r.Name, r.User, r.Code, r.Propagation)
	if r.Grace != nil {
		text += fmt.Sprintf(" grace=%d", *r.Grace)
	}
	return text
}

// audit is the log from where it stood when this run made its first namespace.
var audit struct {
	sync.Mutex
	file     *os.File
	offset   int64
	requests []Request
}

func openAudit(t T) {
	t.Helper()
	audit.Lock()
	defer audit.Unlock()
	if audit.file != nil {
		return
	}
	file, err := os.Open(filepath.Join(connect(t).dir, "audit.jsonl"))
	Check(t, err)
	audit.offset, err = file.Seek(0, io.SeekEnd)
	Check(t, err)
	audit.file = file
}

// Requests are the audit log's entries that match, in the order of their arrival. An
// entry is written just after its reply.
func Requests(t T, match func(Request) bool) []Request {
	t.Helper()
	Need(t, Audit)
	openAudit(t)
	audit.Lock()
	defer audit.Unlock()
	_, err := audit.file.Seek(audit.offset, io.SeekStart)
	Check(t, err)
	for reader := bufio.NewReader(audit.file); ; {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			break
		}
		Check(t, err)
		audit.offset += int64(len(line))
		if request, ok := parseAudit(line); ok {
			audit.requests = append(audit.requests, request)
		}
	}
	var requests []Request
	for _, request := range audit.requests {
		if match(request) {
			requests = append(requests, request)
		}
	}
	slices.SortStableFunc(requests, func(a, b Request) int { return a.At.Compare(b.At) })
	return requests
}

// parseAudit passes over a line that a killed API server cut short, and the second
// entry of a watch.
func parseAudit(line []byte) (Request, bool) {
	var entry struct {
		Stage, Verb, RequestURI  string
		RequestReceivedTimestamp time.Time
		StageTimestamp           time.Time
		User, ImpersonatedUser   struct{ Username string }
		ObjectRef                struct{ Resource, Subresource, APIGroup, Namespace, Name string }
		ResponseStatus           struct{ Code int }
		RequestObject            metav1.DeleteOptions
	}
	if json.Unmarshal(line, &entry) != nil || entry.Verb == "watch" && entry.Stage == "ResponseComplete" {
		return Request{}, false
	}
	object, options := entry.ObjectRef, entry.RequestObject
	preconditions := ptr.Deref(options.Preconditions, metav1.Preconditions{})
	request := Request{
		At: entry.RequestReceivedTimestamp, Answered: entry.StageTimestamp, User: entry.User.Username, Verb: entry.Verb, Code: entry.ResponseStatus.Code,
		Namespace: object.Namespace, Resource: object.Resource, Subresource: object.Subresource, Group: object.APIGroup, Name: object.Name,
		Grace: options.GracePeriodSeconds, DryRun: len(options.DryRun) > 0 || strings.Contains(entry.RequestURI, "dryRun="),
		Propagation: ptr.Deref(options.PropagationPolicy, ""), IfUID: ptr.Deref(preconditions.UID, ""), IfVersion: ptr.Deref(preconditions.ResourceVersion, ""),
	}
	if entry.ImpersonatedUser.Username != "" {
		request.User = entry.ImpersonatedUser.Username
	}
	return request, true
}

// Requests are the audit log's entries about the namespace.
func (ns *Namespace) Requests() []Request {
	ns.t.Helper()
	return Requests(ns.t, func(r Request) bool { return r.Namespace == ns.Name })
}

// Deletes are the deletes that were carried out on a resource, such as "pods", or on
// any if it is empty.
func (ns *Namespace) Deletes(resource string) []Request {
	ns.t.Helper()
	return Requests(ns.t, func(r Request) bool {
		return r.Namespace == ns.Name && r.Deleted() && (resource == "" || r.Resource == resource)
	})
}

// WaitRefused waits until admission has refused a user's delete of each pod. For
// CollectorUser that shows the gate holding them. A dry run does not count: tests make those in its name.
func (ns *Namespace) WaitRefused(user string, pods ...*Pod) {
	ns.t.Helper()
	for _, pod := range pods {
		Eventually(ns.t, "a refused delete of "+pod.Name+" by "+user, func() bool {
			return slices.ContainsFunc(ns.Requests(), func(r Request) bool {
				refused := r.Code == http.StatusForbidden || r.Code == http.StatusUnprocessableEntity || r.Code == http.StatusTooManyRequests
				return refused && !r.DryRun && r.User == user && r.Resource == "pods" && r.Name == pod.Name
			})
		})
	}
}
