# Too long for CI, which compares a few graphs.

.PHONY: test-differential

GRAPHS ?= 1000
test-differential: ## Compare the function with the garbage collector on random owner graphs (GRAPHS=1000, SEED=N)
	export NODES=kwok GRAPHS=$(GRAPHS); $(E2E) -run '^TestDifferential$$'
