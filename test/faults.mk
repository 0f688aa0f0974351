# Too long for CI, which compares a few graphs.

.PHONY: test-differential

GRAPHS ?= 1000
SEED ?= 0
# Only the controllers that the graphs need, and none of them waiting for its turn to ask.
DIFFERENTIAL_MANAGER := --kube-api-qps=2000 --kube-api-burst=2000 --node-monitor-grace-period=1h \
	--controllers=garbagecollector,namespace,serviceaccount,clusterrole-aggregation,nodelifecycle,deployment,replicaset
test-differential: ## Compare the function with the garbage collector on random owner graphs (GRAPHS=1000, SEED=0)
	export NODES=kwok GRAPHS=$(GRAPHS) SEED=$(SEED) MANAGER_FLAGS='$(DIFFERENTIAL_MANAGER)'; $(E2E) -timeout 0 -run '^TestDifferential$$'
