.PHONY: test-chart test-image kube-apiserver

CI_TARGETS += test-chart test-image

DEPLOY_TEST = go test ./e2e/deploy $(TESTFLAGS) -count 1 -v -tags deploy

# A network of its own lets the test use the very ports that the chart renders.
test-chart: build kube-apiserver ## Install the chart on a real API server, and run what it and the compose file describe
	@scripts/need helm etcd redis-server curl docker-compose promtool
	$(DEPLOY_TEST) -run 'Chart|Compose' -exec $(CURDIR)/scripts/loopback-only

test-image: ## Build the Dockerfile with buildah on a stand-in base, and send a request through it
	@scripts/need buildah
	@go mod download
	$(DEPLOY_TEST) -run Image

# Only conda-forge packages it, and under another name.
kube-apiserver:
	@type kube-apiserver >/dev/null 2>&1 || test -x .tools/conda/kubernetes-server/bin/kube-apiserver || \
		micromamba create --yes --quiet --prefix '$(CURDIR)/.tools/conda/kubernetes-server' --override-channels --channel conda-forge kubernetes-server || \
		{ echo 'Put kube-apiserver on PATH, or micromamba, which can install it.' >&2; exit 1; }
	@scripts/need kube-apiserver
