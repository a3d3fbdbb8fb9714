BIN := .venv/bin
APP := server/roost_server/http/static/index.html
NPM := cd web && ../scripts/with-node npm
PYTEST := scripts/with-node $(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder
TEST_PACKAGES := $(filter-out %.full.txt,$(wildcard tests/packages/*.txt))
# What VMs need is installed only where they will be used: with hardware virtualization, or when a driver is named.
WANTS_VM := $(shell scripts/has-kvm && echo yes)$(filter qemu firecracker,$(ARGS) $(ROOST_DRIVER))

.PHONY: up install test test-app test-fast test-full bench lint app bytecode lock dev dev-full
.NOTPARALLEL:

up: install
	@$(BIN)/roost up $(ARGS)

install:
	@scripts/install-packages scripts/packages.txt $(if $(WANTS_VM),scripts/packages-vm.txt)
	@scripts/allow-sandboxes
	@scripts/allow-containers || echo "Until \`make install\` can do that, machines cannot be containers." >&2
	@$(MAKE) -s .venv/.server
	@scripts/install-newer || echo "Until \`make install\` can do that, sandboxes have only this host's Node and gh." >&2
	@$(MAKE) -s app bytecode

test: dev lint test-app
	$(PYTEST) -m "not slow and not bench" $(ARGS)

test-fast: dev test-app
	$(PYTEST) -m "not (slow or bench or e2e or browser or vm)" $(ARGS)

test-full: dev-full lint test-app
	$(PYTEST) -m "not bench" --no-skips $(ARGS)

test-app: dev
	$(NPM) test -s

bench: dev-full
	$(BIN)/pytest -q -m bench $(or $(ARGS),tests/bench)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	scripts/describe --check
	scripts/generate-shapes --check
	$(NPM) run -s check

app: $(APP)

# Every start would compile the code again in a sandbox, which sees it read-only, and under PYTHONDONTWRITEBYTECODE.
bytecode:
	$(BIN)/python -m compileall -q server vm harness

lock:
	uv pip compile -q --universal --python-version 3.11 --all-extras --group dev --no-header --no-annotate \
		pyproject.toml -o requirements.lock

dev:
	@scripts/install-packages scripts/packages.txt scripts/packages-vm.txt $(TEST_PACKAGES)
	@scripts/allow-sandboxes
	@scripts/allow-containers
	@$(MAKE) -s .venv/.dev app bytecode

dev-full: dev
	@scripts/install-packages tests/packages/*.full.txt

$(BIN)/pip:
	"$$(scripts/find-python)" -m venv .venv

.venv/.server: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing roost's Python packages"
	$(BIN)/pip install -q --disable-pip-version-check -c requirements.lock -e ".[browser,mcp,s3]"
	touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing roost's Python packages and its tools"
	$(BIN)/pip install -q --disable-pip-version-check -r requirements.lock -e .
	touch $@ .venv/.server

web/node_modules/.package-lock.json: web/package-lock.json
	$(NPM) ci --no-audit --no-fund --loglevel=error

$(APP): web/node_modules/.package-lock.json $(shell find web/src web/build -type f)
	$(NPM) run -s build
