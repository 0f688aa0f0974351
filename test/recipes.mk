# The recipes against the real systems. These take minutes, so CI does not run them.

FLINK_VERSION := 2.1.0
FLINK := $(CLUSTER_CACHE)/flink-$(FLINK_VERSION)
CLUSTER_API := $(CLUSTER_CACHE)/cluster-api
REAL_SYSTEM = $(subst -tags e2e,-tags e2e$(comma)recipes,$(E2E))
comma := ,

.PHONY: test-flink test-cluster-api cluster-api-source

# Nothing can be downloaded from inside the test cluster.
e2e: cluster-api-source

cluster-api-source:
	@go -C test/recipes/cluster-api mod download sigs.k8s.io/cluster-api

test-cluster-api: ## Run the cluster-api recipe against the v1.8 controllers
	go -C test/recipes/cluster-api build -ldflags='-s -w' -o $(CLUSTER_API)/ tool
	export CLUSTER_API_MANAGER=$(CLUSTER_API)/cluster-api; $(REAL_SYSTEM) -run '^TestRealClusterAPI$$'

test-flink: $(FLINK)/usrlib/endless.jar ## Run the flink recipe against real Flink (needs micromamba and a JDK 17)
	export FLINK_HOME=$(FLINK); $(REAL_SYSTEM) -run '^TestRealFlink$$'

# conda-forge packages Flink for Python. Its jars and scripts alone are a whole distribution.
$(FLINK)/lib:
	rm -rf $(FLINK)
	micromamba create --yes --quiet --no-deps --prefix $(FLINK)/conda --channel conda-forge \
	  apache-flink=$(FLINK_VERSION) apache-flink-libraries=$(FLINK_VERSION)
	cp -r $$(find $(FLINK)/conda -type d -path '*/pyflink/bin') $(FLINK)/conda/pyflink/lib $(FLINK)
	chmod -R a+rx $(FLINK)/bin

$(FLINK)/usrlib/endless.jar: test/recipes/flink/Endless.java | $(FLINK)/lib
	javac -proc:none -classpath '$(FLINK)/lib/*' -d $(FLINK)/classes $<
	mkdir -p $(@D)
	jar --create --file $@ --main-class Endless -C $(FLINK)/classes .
