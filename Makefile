PYTHON ?= python3
PYTHONS ?= python3.11 python3.13
BIN := .venv/bin
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
TOOLS := .tools/kubernetes
CONTROL_PLANE := $(if $(KUBEBUILDER_ASSETS),,$(if $(CONDA),$(TOOLS)/bin/kube-apiserver))
NODE := .tools/node
# Only root can give a kubelet namespaces of its own, and its container runtime comes from Debian's packages.
CAN_RUN_NODE := $(and $(CONDA),$(shell command -v apt-get 2>/dev/null),$(filter 0,$(shell id -u)))

# Container images often set this, and each of the hundreds of commands that the tests start would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test lint tools screenshots bench packaging stubs reference

demo: .venv/.run
	$(BIN)/poolwatch --demo

# All that needs no control plane, node or long wait.
check: lint
	$(BIN)/pytest -n 2 --dist worksteal -q --quick -r fE

test: lint tools
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs a package index, and takes minutes.
packaging: .venv/.dev $(CONTROL_PLANE)
	PYTHONS='$(PYTHONS)' $(BIN)/pytest tests/packaging/installs.py

# After a change to a .proto file.
stubs: .venv/.dev
	$(BIN)/python -m grpc_tools.protoc -I src --python_out=src --pyi_out=src src/poolwatch/backends/*/*.proto
	sed -i '1i # mypy: disable-error-code="type-arg, misc"' backends/*/*_pb2.pyi
	$(BIN)/python -m tools.pod_wire > backends/decoding/pod_wire.py

reference: .venv/.dev
	$(BIN)/python -m tools.reference > docs/reference.md

screenshots: .venv/.dev
	$(BIN)/python -m screenshots.make

bench: .venv/.dev tools $(if $(shell command -v k9s),,$(if $(CONDA),$(TOOLS)/bin/k9s))
	$(BIN)/python -m benchmarks.fleet $(BENCH)

# A real control plane, Prometheus and node for the tests. Without them they skip, and under CI a skip fails.
tools: $(CONTROL_PLANE)
tools: $(if $(shell command -v apt-get 2>/dev/null),.tools/metrics/prometheus)
tools: $(if $(CAN_RUN_NODE),$(NODE)/runtime $(NODE)/wheels)

$(NODE)/runtime $(NODE)/base $(NODE)/wheels: tools/fetch-node.sh
	CONDA='$(CONDA)' bash tools/fetch-node.sh $(@F) $(NODE)

$(NODE)/base: deploy/Dockerfile
$(NODE)/wheels: $(NODE)/base pyproject.toml

$(TOOLS)/bin/kube-apiserver:
	$(CONDA) create --yes --quiet --prefix $(abspath $(TOOLS)) --override-channels --channel conda-forge \
		etcd 'kubernetes-server=1.34' 'kubernetes-client=1.34' grpcurl

.tools/metrics/prometheus: tools/fetch-metrics.sh
	bash tools/fetch-metrics.sh $(@D)

$(TOOLS)/bin/k9s: | $(TOOLS)/bin/kube-apiserver
	$(CONDA) install --yes --quiet --prefix $(abspath $(TOOLS)) --override-channels --channel conda-forge k9s

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.run
