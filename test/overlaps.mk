# Not in CI: these wait out slow clients, stop the function for long, build the descheduler, or need hundreds of pods.

.PHONY: test-overlaps test-evictors test-many

test-overlaps: ## Run the slow tests of stops that overlap with each other and with outages (RUN=REGEXP picks some)
	@hack/tools.sh helm
	$(subst -tags e2e,-tags 'e2e overlaps',$(E2E)) -run '$(or $(value RUN),^TestOverlap)'

test-evictors: ## Run kubectl drain on 100 pods, and the real descheduler, on simulated nodes (RUN=REGEXP picks one)
	@hack/tools.sh helm
	$(CLUSTER) install descheduler
	export NODES=kwok; $(subst -tags e2e,-tags 'e2e evictors',$(E2E)) -run '$(or $(value RUN),^TestEvictor)'

test-many: ## Scale in 300 workers that have a prefer, on simulated nodes
	@hack/tools.sh helm
	export NODES=kwok; $(subst -tags e2e,-tags 'e2e many',$(E2E)) -run '^TestMany'
