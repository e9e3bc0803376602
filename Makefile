PYTHON ?= python3
PROMETHEUS ?= http://localhost:9090
BIN := .venv/bin

.PHONY: demo serve test test-newer test-chart lint bench limits generate

demo: .venv/installed
	$(BIN)/alertscore demo

serve: .venv/installed
	$(BIN)/alertscore serve --prometheus "$(PROMETHEUS)"

test: .venv/installed-dev
	$(BIN)/pytest -q -n 4 --dist worksteal

# The same tests on Debian unstable's Prometheus 3, Alertmanager and VictoriaMetrics.
test-newer: .venv/newer/usr
	PATH="$(CURDIR)/.venv/newer/usr/bin:$$PATH" $(MAKE) test

# Also renders the advised values with `helm`, from CHART=a/checkout/of/kube-prometheus-stack.
test-chart: .venv/installed-dev
	CHART="$(abspath $(CHART))" $(BIN)/pytest -q tests/service/charts

.venv/newer/usr: | .venv/installed
	bash .ci/newer-servers .venv/newer

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks $(ONLY)

limits: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.limits $(ONLY)

# The dashboards and the command reference. A test fails when they are out of date.
generate: .venv/installed-dev
	$(BIN)/python -m tests.support.generate

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt --upgrade pip
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install -q -c constraints.txt --group dev
	touch $@
