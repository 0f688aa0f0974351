package function

import (
	"cmp"
	"context"
	"io"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/changeset"
	"knative.dev/pkg/logging"

	"teardown/internal/printable"
)

const (
	component = "teardown"
	levelKey  = "loglevel." + component
)

// newLogger samples nothing, which would drop the lines of deletes, and keeps a tenant's text from
// acting on the terminal that shows the log. It has no name, so that only client-go's lines have one.
func newLogger(to io.Writer, level zapcore.LevelEnabler) *zap.SugaredLogger {
	encoder := zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		TimeKey: "ts", LevelKey: "level", NameKey: "logger", MessageKey: "msg",
		EncodeTime: zapcore.RFC3339NanoTimeEncoder, EncodeLevel: zapcore.LowercaseLevelEncoder, EncodeDuration: zapcore.SecondsDurationEncoder,
	})
	lines := zapcore.Lock(zapcore.AddSync(printable.JSONWriter{To: to}))
	return zap.New(zapcore.NewCore(encoder, lines, level)).Sugar().With("commit", changeset.Get())
}

// watchLogLevel applies levelKey of the ConfigMap config-logging, or else LOG_LEVEL, until
// ctx ends. Knative's configmap/informer would link the clients of every built-in kind,
// and its configmap/parser has nothing to do: the other settings are variables.
func (f *Function) watchLogLevel(ctx context.Context) {
	update := logging.UpdateLevelFromConfigMap(logging.FromContext(ctx), *f.logLevel, component)
	apply := func(item any) {
		var level string
		if configMap, ok := item.(*corev1.ConfigMap); ok {
			level = configMap.Data[levelKey]
		}
		// The ConfigMap may be another component's, whose keys are not for us.
		update(&corev1.ConfigMap{Data: map[string]string{levelKey: cmp.Or(level, f.settings.LogLevel.String())}})
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(f.client.Watches.Core.RESTClient(), "configmaps", f.settings.SystemNamespace,
			fields.OneTermEqualSelector("metadata.name", logging.ConfigMapName())),
		ObjectType: &corev1.ConfigMap{},
		Handler:    cache.ResourceEventHandlerFuncs{AddFunc: apply, UpdateFunc: func(_, item any) { apply(item) }, DeleteFunc: func(any) { apply(nil) }},
	})
	informer.RunWithContext(ctx)
}
