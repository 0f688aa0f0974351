// Package api uses every exported name of the release, as another module could. It only has to compile.
package api

import (
	"context"
	"encoding"
	"fmt"
	"net/http"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap/zapcore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"teardown"
	"teardown/config"
	"teardown/eventing"
	"teardown/function"
	"teardown/handlers"
)

// is takes pointers, so that each type has to be T exactly.
func is[T any](...*T) {}

// all takes values, for constants and functions.
func all[T any](...T) {}

func canCompare[T comparable]() {}

// text has the methods that make a value readable and writable as text.
type text interface {
	fmt.Stringer
	encoding.TextMarshaler
}

func _(i *teardown.Instance) {
	all[func() *teardown.Instance](teardown.New)
	all[func(context.Context) (bool, error)](i.Alive, i.Ready)
	all[func(http.ResponseWriter, *http.Request)](i.Handle)
	all[func(context.Context, map[string]string) error](i.Start)
	all[func(context.Context) error](i.Stop)
}

func _(f *function.Function, o function.Options) {
	all[func(context.Context, function.Options) (context.Context, *function.Function, error)](function.FromEnvironment)
	all[func(context.Context, config.Settings, *rest.Config, function.Options) (*function.Function, error)](function.New)
	all[func() error](f.Alive, f.Ready)
	all[func(context.Context)](f.Run)
	all[func(context.Context) error](f.Serve)
	all[http.Handler](f)
	is[http.Handler](&f.Handler)
	is[bool](&o.Watch)
}

// Another module cannot name an internal type, so it passes nil or lets Go infer it.
func _(d *handlers.Dispatcher, h handlers.Hint, settings config.Settings, registry prometheus.Registerer) {
	all[*handlers.Dispatcher](handlers.NewDispatcher(settings, nil, registry, nil))
	all[func() error](d.Alive, d.Ready)
	all[func() bool](d.Busy)
	all[func(handlers.Hint) bool](d.Look)
	all[func(context.Context)](d.Run)
	is[string](&h.Namespace)
	is[bool](&h.Sweep)
	canCompare[handlers.Hint]()
}

func accepts[T any](func(T) bool)                  {}
func converts[T any](func(event.Event) (T, error)) {}

func _(ctx context.Context, s *eventing.Sink, kinds []schema.GroupKind, emit func(event.Event)) {
	all[func(*http.Request) (event.Event, error)](eventing.Decode)
	all[func(event.Event) (handlers.Hint, bool, error)](eventing.HintOf)
	all[func(string, watch.EventType, runtime.Object, time.Time) (event.Event, error)](eventing.NewEvent)
	all[func(context.Context, []byte, func(event.Event) error) error](eventing.ReadRecording)
	all[func(context.Context, *http.Client, string, event.Event) error](eventing.Send)
	all[func(string) *eventing.Sink](eventing.NewSink)
	all[func(context.Context)](s.Run)
	accepts(s.Add)
	converts(eventing.Simulated)
	eventing.Watch(ctx, nil, kinds, emit)
}

func _() {
	all[func() []string](config.Recipes)
	all[func(map[string]string) bool](config.Skipped)
	all[func(config.Source, config.Limits) (*config.Document, error)](config.Parse)
	all[func(time.Duration) config.Grace](config.GraceOf)
	all[func(string, config.Limits) (config.Grace, error)](config.ParseGrace)
	all[func(string, config.Limits) (config.Hook, error)](config.ParseHook)
	all[func() []config.Key](config.Keys)
	all[func() config.Kinds](config.DefaultKinds)
	all[func() config.Limits](config.DefaultLimits)
	all[func(map[string]string) config.Mode](config.ModeOf)
	all[func(_, _ []*config.Document, _ config.Limits) config.Policy](config.Resolve)
	all[func(string) (config.Selector, error)](config.ParseSelector)
	all[func() config.Settings](config.DefaultSettings)
	all[func() (config.Settings, error)](config.ReadSettings)
}

func _(g config.Grace, s config.Selector, k config.Kinds, e *config.Error) {
	all[text](g, s)
	all[encoding.TextUnmarshaler](&g, &s, &k)
	all[func(config.Grace, config.Grace) bool](config.Grace.Equal)
	all[func(config.Grace) (int64, bool)](config.Grace.Seconds)
	all[func(config.Selector, config.Selector) bool](config.Selector.Equal)
	all[func(config.Selector) bool](config.Selector.IsZero)
	all[func(config.Selector, map[string]string) bool](config.Selector.Matches)
	all[func(config.Limits) error](config.Limits.Validate)
	all[func(config.Settings) error](config.Settings.Validate)
	all[func(config.Mode) bool](config.Mode.Acts)
	all[func(config.Policy) config.Policy](config.Policy.Cautious)
	all[func(config.Source) string](config.Source.String)
	all[func(config.Template, func(config.Variable) (string, error)) (string, error)](config.Template.Expand)
	all[config.Template]("/drain")
	all[[]schema.GroupKind](k)
	all[error](e)
	all[func() error](e.Unwrap)
	is[config.Key](&e.Key)
	is[int](&e.Line)
	is[string](&e.Field)
	is[error](&e.Err)
	canCompare[config.Grace]()
	canCompare[config.Limits]()
	canCompare[config.Origin]()
}

func _(h config.Hook, u config.Until) {
	is[config.Scheme](&h.Scheme)
	is[intstr.IntOrString](&h.Port)
	is[string](&h.ServerName, &h.Method, &h.Credentials, &u.JSONPath)
	is[config.Template](&h.Path, &h.Body, &u.Path)
	is[map[string]string](&h.Headers)
	is[metav1.Duration](&h.Timeout)
	is[*config.Until](&h.Until)
	is[config.OnFailure](&h.OnFailure)
	is[*string](&u.Equals)
}

func _(r config.Rule, s config.Stage, o config.Origin, source config.Source) {
	is[string](&r.Name, &r.GroupBy, &s.Name, &o.Source, &source.Namespace, &source.Name)
	is[config.Selector](&r.Selector, &r.KeepServices, &s.Selector)
	is[metav1.Duration](&r.Timeout, &r.Settle)
	is[[]config.Stage](&r.Stages)
	is[config.Origin](&r.Origin, &s.Origin)
	is[config.Order](&s.Order)
	is[int](&s.Batch, &o.Line)
	is[config.Grace](&s.Grace)
	is[*config.Hook](&s.Drain)
	is[config.Key](&o.Key)
	is[map[string]string](&source.Data)
}

func _(p config.Policy) {
	is[config.Grace](&p.ServiceGrace, &p.StatefulSetGrace)
	is[config.Order](&p.StatefulSetOrder)
	is[int](&p.StatefulSetBatch)
	is[time.Duration](&p.Timeout)
	is[config.OnTimeout](&p.OnTimeout)
	is[config.OnRecreate](&p.OnRecreate)
	is[[]schema.GroupKind](&p.Foreground)
	is[[]config.Rule](&p.Rules)
	is[bool](&p.NeverShorten)
	is[map[config.Key]config.Origin](&p.Origins)
	is[config.Limits](&p.Limits)
}

func _(s config.Settings, l config.Limits) {
	is[string](&s.SystemNamespace, &s.Sink, &s.KeepAwakeURL)
	is[uint16](&s.Port)
	is[zapcore.Level](&s.LogLevel)
	is[config.Kinds](&s.Kinds)
	is[config.Limits](&s.Limits)
	is[bool](&s.Reaper, &l.AllowHostNetworkHooks)
	is[time.Duration](&s.MaxGrace, &l.MaxGrace, &l.MaxTimeout, &l.MaxSettle, &l.MaxHold, &l.MaxHookTimeout)
	is[int](&s.QPS, &l.MaxBatch, &l.MaxRules, &l.MaxStages, &l.MaxForegroundKinds, &l.MaxHookRequests)
}

// A constant with another value makes false a duplicate key.
type holds map[bool]struct{}

var _ = []holds{
	{false: {}, config.HTTP == config.Scheme("http"): {}},
	{false: {}, config.HTTPS == config.Scheme("https"): {}},
	{false: {}, config.FailureContinue == config.OnFailure("continue"): {}},
	{false: {}, config.FailureHold == config.OnFailure("hold"): {}},
	{false: {}, config.PolicyName == "config-teardown": {}},
	{false: {}, config.ModeLabel == "teardown.dev/mode": {}},
	{false: {}, config.RulesLabel == "teardown.dev/rules": {}},
	{false: {}, config.SkipLabel == "teardown.dev/skip": {}},
	{false: {}, config.GraceAnnotation == "teardown.dev/grace-period": {}},
	{false: {}, config.KeepFinalizer == "teardown.dev/keep": {}},
	{false: {}, config.ForegroundFinalizer == "teardown.dev/foreground": {}},
	{false: {}, config.HookSecret == "teardown-hooks": {}},
	{false: {}, config.Off == config.Mode(""): {}},
	{false: {}, config.Observe == config.Mode("observe"): {}},
	{false: {}, config.Enforce == config.Mode("enforce"): {}},
	{false: {}, config.Strict == config.Mode("strict"): {}},
	{false: {}, config.MaxSources == 100: {}},
	{false: {}, config.KeyServiceGrace == config.Key("service-grace-period"): {}},
	{false: {}, config.KeyStatefulSetOrder == config.Key("statefulset-order"): {}},
	{false: {}, config.KeyStatefulSetBatch == config.Key("statefulset-batch"): {}},
	{false: {}, config.KeyStatefulSetGrace == config.Key("statefulset-grace-period"): {}},
	{false: {}, config.KeyTimeout == config.Key("timeout"): {}},
	{false: {}, config.KeyOnTimeout == config.Key("on-timeout"): {}},
	{false: {}, config.KeyOnRecreate == config.Key("on-recreate"): {}},
	{false: {}, config.KeyForeground == config.Key("foreground"): {}},
	{false: {}, config.KeyRecipes == config.Key("recipes"): {}},
	{false: {}, config.KeyRules == config.Key("rules"): {}},
	{false: {}, config.ReverseOrdinal == config.Order("reverse-ordinal"): {}},
	{false: {}, config.Ordinal == config.Order("ordinal"): {}},
	{false: {}, config.Parallel == config.Order("parallel"): {}},
	{false: {}, config.TimeoutRelease == config.OnTimeout("release"): {}},
	{false: {}, config.TimeoutKill == config.OnTimeout("kill"): {}},
	{false: {}, config.RecreateFinish == config.OnRecreate("finish"): {}},
	{false: {}, config.RecreateRelease == config.OnRecreate("release"): {}},
	{false: {}, config.DefaultSystemNamespace == "teardown-system": {}},
	{false: {}, config.PodName == config.Variable("POD_NAME"): {}},
	{false: {}, config.PodNamespace == config.Variable("POD_NAMESPACE"): {}},
	{false: {}, config.PodOrdinal == config.Variable("POD_ORDINAL"): {}},
	{false: {}, eventing.MaxEventBytes == 5<<20: {}},
}
