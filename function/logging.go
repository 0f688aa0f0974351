package function

import (
	"cmp"
	"context"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/logging"
)

const (
	component = "teardown"
	levelKey  = "loglevel." + component

	// zapConfig replaces Knative's field names, and its sampling, which would drop the lines of deletes.
	zapConfig = `{"sampling": null, "encoding": "printable-json", "disableCaller": true, "disableStacktrace": true, "encoderConfig": {
		"timeKey": "ts", "levelKey": "level", "nameKey": "logger", "messageKey": "msg",
		"timeEncoder": "rfc3339nano", "levelEncoder": "lowercase", "durationEncoder": "seconds"}}`
)

// newLogger returns a logger with no name, so that only client-go's lines have one.
func newLogger(level zapcore.Level) (*zap.SugaredLogger, zap.AtomicLevel) {
	return logging.NewLoggerFromConfig(&logging.Config{LoggingConfig: zapConfig, LoggingLevel: map[string]zapcore.Level{"": level}}, "")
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
