.PHONY: manifests
manifests: ## Render deploy/standalone.yaml and deploy/knative.yaml from the chart
	deploy/render.sh
