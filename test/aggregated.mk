# Not in CI: building an API server takes minutes.

.PHONY: test-aggregated

test-aggregated: ## Check that the gate leaves an aggregated API server Ready
	@hack/tools.sh helm
	$(CLUSTER) install sample-apiserver
	$(subst -tags e2e,-tags 'e2e aggregated',$(E2E)) -run '^TestAggregatedAPIServer$$'
