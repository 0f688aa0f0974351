# Not in CI: it builds earlier commits, and needs the history that a shallow clone lacks.

.PHONY: test-upgrade

test-upgrade: ## Upgrade from each release in the middle of a drain, by kubectl and by Helm
	@hack/tools.sh helm
	$(subst -tags e2e,-tags 'e2e upgrade',$(E2E)) -run '$(or $(value RUN),^TestUpgrade)'
