PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark gpu lowest arm windows

demo: .venv/.installed
	@$(BIN)/lenet-bench run studies/pooling.yaml
	@echo "To have lenet-bench on your PATH: . $(BIN)/activate"

test: .venv/.installed-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(PYTEST_OPTIONS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: .venv/.installed-benchmarks
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.speed --presets
	$(BIN)/python -m benchmarks.operations
	$(BIN)/python -m benchmarks.command
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.scaling

gpu: .venv/.installed-test
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks.gpu

# Each script's opening says what it needs.
lowest arm windows: .venv/.installed $(BIN)/uv
	PATH="$(CURDIR)/$(BIN):$$PATH" tests/machines/$@.sh build/$@

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install uv

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[$*]"
	@touch $@ .venv/.installed
