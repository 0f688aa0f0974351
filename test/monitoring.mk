# Not in CI: it has the cluster to itself for minutes.

.PHONY: test-monitoring

test-monitoring: ## Run the alerts and the dashboard's queries on real metrics (needs promtool)
	@hack/tools.sh helm
	@type -P promtool >/dev/null || { echo "install promtool, which is part of Prometheus" >&2; exit 1; }
	$(subst -tags e2e,-tags 'e2e monitoring',$(E2E)) -run '^TestMonitoring$$'
