apiVersion: v2
name: teardown
description: Takes a deleted resource's pods down the way their namespace asks
type: application
# `make release` stamps both versions.
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.30.0-0"
keywords: [knative, cloudevents, statefulset, shutdown]
annotations:
  artifacthub.io/license: Apache-2.0
