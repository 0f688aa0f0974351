# Not in CI: building the operator takes minutes.

.PHONY: test-kuberay

KUBERAY := $(CLUSTER_CACHE)/kuberay
test-kuberay: ## Delete a namespace that holds KubeRay's real operator, with and without waitFor
	@hack/tools.sh helm
	go -C test/recipes/kuberay build -ldflags='-s -w' -o $(KUBERAY)/ tool
	export KUBERAY_OPERATOR=$(KUBERAY)/ray-operator \
	  KUBERAY_SOURCE=$$(go -C test/recipes/kuberay list -m -f '{{.Dir}}' github.com/ray-project/kuberay/ray-operator); \
	$(subst -tags e2e,-tags 'e2e kuberay',$(E2E)) -run '^TestRealKubeRay$$'
