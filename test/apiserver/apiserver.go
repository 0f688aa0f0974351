// Package apiserver is the fake API server of every test that has no cluster: the least that
// the programs can run against. It has no collector and no admission, and
// removes an object as soon as it is deleted and has no finalizer.
package apiserver

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
)

type object = unstructured.Unstructured

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Parse reads the objects of a YAML text.
func Parse(t testing.TB, manifest string) []*unstructured.Unstructured {
	t.Helper()
	var objects []*object
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		var o *object
		err := decoder.Decode(&o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		must(t, err)
		if o != nil {
			objects = append(objects, o)
		}
	}
}

// Server is one running API server.
type Server struct {
	// URL, and Kubeconfig, a file that leads a program here, are set by Start.
	URL, Kubeconfig string
	// Mux takes the requests that a test wants to answer itself.
	Mux *http.ServeMux

	t testing.TB

	mu sync.Mutex
	// kinds are by apiVersion.
	kinds     map[string][]string
	forbidden []string
	objects   map[string]*object
	// changes is the whole history. A resourceVersion is a length of it.
	changes []Change
	// changed is closed, and replaced, at each change.
	changed chan struct{}
	// calls are each namespace's deletes of pods and calls to their hooks, in order.
	calls map[string][]string
}

// Change is one version of an object.
type Change struct {
	How    watch.EventType
	Object *unstructured.Unstructured
	before *object
}

func resourceOf(kind string) string {
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
	return plural.Resource
}

func keyOf(o *object) string {
	return resourceOf(o.GetKind()) + "/" + o.GetNamespace() + "/" + o.GetName()
}

// New has the objects of a manifest.
func New(t testing.TB, manifest string) *Server {
	t.Helper()
	s := &Server{t: t, objects: map[string]*object{}, calls: map[string][]string{}, changed: make(chan struct{}), Mux: http.NewServeMux(), kinds: map[string][]string{
		"v1":      {"Namespace", "Pod", "Service", "ConfigMap", "Secret", "Event"},
		"apps/v1": {"StatefulSet", "Deployment", "ReplicaSet"},
	}}
	s.Mux.Handle("/", s)
	s.Apply(manifest)
	return s
}

// Apply creates or replaces objects, and serves their kinds besides the usual ones.
// A pod without a spec runs, and its port "http" answers 200.
func (s *Server) Apply(manifest string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now().UTC()
	times := strings.NewReplacer("$NOW", now.Format(time.RFC3339), "$SOON", now.Add(time.Hour).Format(time.RFC3339))
	for _, o := range Parse(s.t, times.Replace(manifest)) {
		if o.GetKind() == "Pod" && o.Object["spec"] == nil {
			s.runPod(s.t, o)
		}
		if served := s.kinds[o.GetAPIVersion()]; !slices.Contains(served, o.GetKind()) {
			s.kinds[o.GetAPIVersion()] = append(served, o.GetKind())
		}
		s.save(o)
	}
}

func (s *Server) runPod(t testing.TB, o *object) {
	t.Helper()
	namespace, name := o.GetNamespace(), o.GetName()
	pod := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls[namespace] = append(s.calls[namespace], r.Method+" "+name+r.RequestURI)
	}))
	t.Cleanup(pod.Close)
	address := netip.MustParseAddrPort(pod.Listener.Addr().String())
	must(t, yaml.Unmarshal(fmt.Appendf(nil, `
spec: {nodeName: node, terminationGracePeriodSeconds: 30, containers: [{name: app, ports: [{name: http, containerPort: %d}]}]}
status: {phase: Running, podIP: %q, conditions: [{type: Ready, status: "True"}]}`, address.Port(), address.Addr()), &o.Object))
}

// save takes the object over: nobody changes it afterwards.
func (s *Server) save(o *object) *object {
	o.SetUID(cmp.Or(o.GetUID(), types.UID(o.GetNamespace()+"-"+o.GetName())))
	o.SetResourceVersion(strconv.Itoa(len(s.changes) + 1))
	change := Change{How: watch.Modified, Object: o, before: s.objects[keyOf(o)]}
	s.objects[keyOf(o)] = o
	switch {
	case change.before == nil:
		change.How = watch.Added
	case o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0:
		change.How = watch.Deleted
		delete(s.objects, keyOf(o))
	}
	s.changes = append(s.changes, change)
	close(s.changed)
	s.changed = make(chan struct{})
	return o
}

// History is every version of every object so far, from a resourceVersion on.
func (s *Server) History(from int) []Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changes[from:]
}

// DropFinalizers lets slow objects go.
func (s *Server) DropFinalizers(keys ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		o := s.objects[key].DeepCopy()
		o.SetFinalizers(nil)
		s.save(o)
	}
}

// Forbid refuses each request that is described as "METHOD namespace/resource".
func (s *Server) Forbid(requests ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forbidden = append(s.forbidden, requests...)
}

// Get returns the object of a key, "resource/namespace/name", or nil.
func (s *Server) Get(key string) *unstructured.Unstructured {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[key]
}

// CallsIn lists a namespace's deletes of pods and calls to their hooks, in order.
func (s *Server) CallsIn(namespace string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.calls[namespace], ", ")
}

var resourcePath = regexp.MustCompile(`^/(?:api/(v1)|apis/([^/]+/[^/]+))(?:/namespaces/([^/]+))??(?:/([^/]+)(?:/([^/]+))?)?$`)

// request is one about a resource.
type request struct {
	*http.Request
	apiVersion, namespace, resource, name string
}

// ServeHTTP is the answer that Mux gives by default.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	var reply any = apierrors.NewNotFound(schema.GroupResource{}, "")
	if path := resourcePath.FindStringSubmatch(r.URL.Path); path != nil {
		q := request{Request: r, apiVersion: path[1] + path[2], namespace: path[3], resource: path[4], name: path[5]}
		if query := r.URL.Query(); query.Has("sendInitialEvents") {
			reply = apierrors.NewBadRequest("list first")
		} else if query.Has("watch") {
			s.watch(w, q)
			return
		} else {
			reply = s.answer(q)
		}
	} else if r.URL.Path == "/api" {
		reply = metav1.APIVersions{Versions: []string{"v1"}}
	} else if r.URL.Path == "/apis" {
		reply = s.groups()
	}
	if failure, failed := reply.(*apierrors.StatusError); failed {
		status := failure.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		reply = status
		w.WriteHeader(int(status.Code))
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func (s *Server) answer(q request) any {
	body, _ := io.ReadAll(q.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	everything := []string{"*"}
	switch existing := s.objects[q.resource+"/"+q.namespace+"/"+q.name]; {
	case q.resource == "":
		return s.discover(q.apiVersion)
	case slices.Contains(s.forbidden, q.Method+" "+q.namespace+"/"+q.resource):
		return apierrors.NewForbidden(schema.GroupResource{Resource: q.resource}, q.name, errors.New("the test says so"))
	case q.resource == "selfsubjectrulesreviews":
		return authorizationv1.SelfSubjectRulesReview{Status: authorizationv1.SubjectRulesReviewStatus{
			ResourceRules: []authorizationv1.ResourceRule{{Verbs: everything, APIGroups: everything, Resources: everything}},
		}}
	case strings.HasSuffix(q.resource, "accessreviews"):
		return authorizationv1.SelfSubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true}}
	case q.Method == http.MethodPost || q.Method == http.MethodPut:
		return s.write(q, body)
	case q.name == "":
		return s.list(q)
	case existing == nil:
		return apierrors.NewNotFound(schema.GroupResource{Resource: q.resource}, q.name)
	case q.Method == http.MethodDelete:
		return s.remove(q, existing.DeepCopy(), body)
	case q.Method == http.MethodPatch:
		return s.patch(q, existing, body)
	default:
		return q.asAsked(existing)
	}
}

func (s *Server) patch(q request, existing *object, patch []byte) any {
	patched := &object{}
	text, err := existing.MarshalJSON()
	var operations jsonpatch.Patch
	if err == nil && q.Header.Get("Content-Type") == string(types.JSONPatchType) {
		if operations, err = jsonpatch.DecodePatch(patch); err == nil {
			text, err = operations.Apply(text)
		}
	} else if err == nil {
		text, err = jsonpatch.MergePatch(text, patch)
	}
	if err := errors.Join(err, patched.UnmarshalJSON(text)); err != nil {
		return apierrors.NewBadRequest("only a merge patch or a JSON patch is understood: " + err.Error())
	}
	return s.update(q, patched)
}

// update refuses an object that names an old resourceVersion.
func (s *Server) update(q request, o *object) any {
	switch existing, version := s.objects[keyOf(o)], o.GetResourceVersion(); {
	case existing == nil:
		return apierrors.NewNotFound(schema.GroupResource{Resource: q.resource}, q.name)
	case version != "" && version != existing.GetResourceVersion():
		return q.conflict()
	default:
		return q.asAsked(s.save(o))
	}
}

func (q request) conflict() *apierrors.StatusError {
	return apierrors.NewConflict(schema.GroupResource{Resource: q.resource}, q.name, errors.New("the object has been modified"))
}

func (s *Server) groups() (list metav1.APIGroupList) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, apiVersion := range slices.Sorted(maps.Keys(s.kinds)) {
		if group, version, named := strings.Cut(apiVersion, "/"); named {
			only := metav1.GroupVersionForDiscovery{GroupVersion: apiVersion, Version: version}
			list.Groups = append(list.Groups, metav1.APIGroup{Name: group, Versions: []metav1.GroupVersionForDiscovery{only}, PreferredVersion: only})
		}
	}
	return list
}

func (s *Server) discover(apiVersion string) metav1.APIResourceList {
	list := metav1.APIResourceList{GroupVersion: apiVersion}
	for _, kind := range s.kinds[apiVersion] {
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: resourceOf(kind), Kind: kind, Namespaced: kind != "Namespace" && !strings.HasPrefix(kind, "Validating"), Verbs: []string{"get", "list", "watch", "patch", "delete"},
		})
	}
	return list
}

func (s *Server) write(q request, body []byte) any {
	typed, kind, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	o := &object{}
	if o.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	o.SetGroupVersionKind(*kind)
	o.SetNamespace(q.namespace)
	switch {
	case q.Method == http.MethodPut:
		return s.update(q, o)
	case s.objects[keyOf(o)] != nil:
		return apierrors.NewAlreadyExists(schema.GroupResource{Resource: q.resource}, o.GetName())
	default:
		return s.save(o)
	}
}

func (s *Server) remove(q request, o *object, body []byte) any {
	var options metav1.DeleteOptions
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, new(schema.FromAPIVersionAndKind("v1", "DeleteOptions")), &options); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if want := options.Preconditions; want != nil &&
		(ptr.Deref(want.UID, o.GetUID()) != o.GetUID() || ptr.Deref(want.ResourceVersion, o.GetResourceVersion()) != o.GetResourceVersion()) {
		return q.conflict()
	}
	if o.GetAnnotations()["refuse-delete"] != "" {
		return apierrors.NewForbidden(schema.GroupResource{Resource: q.resource}, q.name, errors.New("it is protected"))
	}
	if len(options.DryRun) > 0 || o.GetDeletionTimestamp() != nil {
		return q.asAsked(o)
	}
	var grace int64
	if o.GetKind() == "Pod" {
		grace = ptr.Deref(options.GracePeriodSeconds, 30)
		s.calls[q.namespace] = append(s.calls[q.namespace], fmt.Sprintf("delete %s with grace %d", q.name, grace))
	}
	o.SetDeletionGracePeriodSeconds(&grace)
	o.SetDeletionTimestamp(new(metav1.NewTime(time.Now().Add(time.Duration(grace) * time.Second))))
	if s.save(o); o.GetAnnotations()["overtaken"] != "" {
		// Someone else's delete was the first.
		return q.conflict()
	}
	return q.asAsked(o)
}

func (s *Server) list(q request) any {
	items := []*object{}
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if q.selects(s.objects[key]) {
			items = append(items, q.asAsked(s.objects[key]))
		}
	}
	list := map[string]any{"apiVersion": q.apiVersion, "kind": "List", "items": items, "metadata": metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.changes))}}
	for _, kind := range s.kinds[q.apiVersion] {
		if resourceOf(kind) == q.resource {
			list["kind"] = kind + "List"
		}
	}
	if q.wantsMetadata() {
		list["apiVersion"], list["kind"] = "meta.k8s.io/v1", "PartialObjectMetadataList"
	}
	return list
}

func (s *Server) watch(w http.ResponseWriter, q request) {
	seen, _ := strconv.Atoi(q.URL.Query().Get("resourceVersion"))
	for q.Context().Err() == nil {
		s.mu.Lock()
		changes, changed := s.changes[seen:], s.changed
		s.mu.Unlock()
		for _, c := range changes {
			seen++
			if !q.selects(c.Object) {
				if c.before == nil || !q.selects(c.before) {
					continue
				}
				c.How = watch.Deleted
			}
			_ = json.NewEncoder(w).Encode(metav1.WatchEvent{Type: string(c.How), Object: runtime.RawExtension{Object: q.asAsked(c.Object)}})
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-q.Context().Done():
		}
	}
}

func (q request) selects(o *object) bool {
	if resourceOf(o.GetKind()) != q.resource || o.GetAPIVersion() != q.apiVersion || (q.namespace != "" && q.namespace != o.GetNamespace()) {
		return false
	}
	byLabel, labelErr := labels.Parse(q.URL.Query().Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(q.URL.Query().Get("fieldSelector"))
	if labelErr != nil || fieldErr != nil {
		return false
	}
	values := fields.Set{}
	for _, term := range byField.Requirements() {
		values[term.Field], _, _ = unstructured.NestedString(o.Object, strings.Split(term.Field, ".")...)
	}
	return byLabel.Matches(labels.Set(o.GetLabels())) && byField.Matches(values)
}

func (q request) wantsMetadata() bool {
	return strings.Contains(q.Header.Get("Accept"), "as=PartialObjectMetadata")
}

// asAsked is the object in the form that the client asked for.
func (q request) asAsked(o *object) *object {
	if !q.wantsMetadata() {
		return o
	}
	return &object{Object: map[string]any{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": o.Object["metadata"]}}
}
