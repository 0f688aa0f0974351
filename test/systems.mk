# The examples of docs/examples on the real software, as root. They take minutes, so CI runs only etcd's.
# They borrow Debian's programs from this machine:
#   apt-get install redis-server redis-sentinel rabbitmq-server patroni python3-kubernetes postgresql socat

OPENSEARCH_VERSION := 2.19.1
OPENSEARCH := $(CLUSTER_CACHE)/opensearch-$(OPENSEARCH_VERSION)
EXAMPLE = $(subst -tags e2e,-tags e2e$(comma)systems,$(E2E)) -parallel 2 -run

.PHONY: test-redis test-patroni test-rabbitmq test-opensearch

test-redis: ## Run the Redis example (needs Debian's redis-server and redis-sentinel)
	$(EXAMPLE) '$(or $(value RUN),^TestExampleRedis)'

test-patroni: ## Run the Patroni example (needs Debian's patroni and postgresql)
	$(EXAMPLE) '$(or $(value RUN),^TestExamplePatroni)'

test-rabbitmq: ## Run the RabbitMQ example (needs Debian's rabbitmq-server)
	$(EXAMPLE) '$(or $(value RUN),^TestExampleRabbitMQ)'

test-opensearch: | $(OPENSEARCH)/bin/opensearch ## Run the OpenSearch example (needs micromamba and Debian's socat)
	export OPENSEARCH_PREFIX=$(OPENSEARCH); $(EXAMPLE) '$(or $(value RUN),^TestExampleOpenSearch)'

$(OPENSEARCH)/bin/opensearch:
	micromamba create --yes --quiet --prefix $(OPENSEARCH) --channel conda-forge opensearch=$(OPENSEARCH_VERSION) openjdk=21
	mkdir -p $(OPENSEARCH)/libexec/opensearch/plugins
