# The rules of `teardown suggest` on the real software, as root. Each takes minutes, so CI runs none.
# RUN picks runs and scenarios, as in RUN='rule/(eviction|scale-in)'. Some borrow Debian's programs:
#   apt-get install patroni python3-kubernetes postgresql socat

SYSTEMS := $(CLUSTER_CACHE)/systems
SYSTEM_TESTS := $(addprefix test-,etcd mongodb nats opensearch patroni rabbitmq redis)
MONGODB_VERSION := 8.3.7
MONGOSH_VERSION := 2.12.0
OPENSEARCH_VERSION := 3.5.0
RABBITMQ_VERSION := 4.2.5
REDIS_VERSION := 8.8.0
CONDA = micromamba create --yes --quiet --prefix $(@D) --channel conda-forge

.PHONY: $(SYSTEM_TESTS) nats-server

$(SYSTEM_TESTS): test-%:
	$(subst -tags e2e,-tags e2e$(comma)systems,$(E2E)) -parallel 2 -run '^TestSystem$$/^$(or $(VARIANT),$*)$$/$(value RUN)'

test-etcd: ## Run the rule for etcd on the real software (VARIANT=etcd-password: with a password)
test-patroni: ## The same for Patroni (VARIANT=patroni-parallel; needs Debian's patroni and postgresql)
test-nats: nats-server ## The same for NATS
test-mongodb: $(SYSTEMS)/mongodb/$(MONGODB_VERSION)-$(MONGOSH_VERSION) ## The same for MongoDB (needs micromamba)
test-opensearch: $(SYSTEMS)/opensearch/$(OPENSEARCH_VERSION) ## The same for OpenSearch (needs micromamba and Debian's socat)
test-rabbitmq: $(SYSTEMS)/rabbitmq/$(RABBITMQ_VERSION) ## The same for RabbitMQ (needs micromamba)
test-redis: $(SYSTEMS)/redis/$(REDIS_VERSION) ## The same for Redis (needs micromamba)

nats-server:
	$(CLUSTER) install nats

$(SYSTEMS)/mongodb/$(MONGODB_VERSION)-$(MONGOSH_VERSION):
	$(CONDA) mongodb=$(MONGODB_VERSION) nodejs=24
	PATH=$(@D)/bin:$$PATH npm install --global --ignore-scripts --omit=optional --prefix $(@D) mongosh@$(MONGOSH_VERSION)
	touch $@

$(SYSTEMS)/opensearch/$(OPENSEARCH_VERSION):
	$(CONDA) opensearch=$(OPENSEARCH_VERSION) openjdk=21
	mkdir -p $(@D)/libexec/opensearch/plugins
	touch $@

$(SYSTEMS)/rabbitmq/$(RABBITMQ_VERSION):
	$(CONDA) rabbitmq-server=$(RABBITMQ_VERSION)
	touch $@

$(SYSTEMS)/redis/$(REDIS_VERSION):
	$(CONDA) redis-server=$(REDIS_VERSION)
	touch $@
