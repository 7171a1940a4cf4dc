PYTHON ?= python3
# The folder of public data sets. Without it, the benchmarks make their own traffic.
DATA ?= $(wildcard ../shared/data)

BIN := .venv/bin
VLLM_BIN := .venv-vllm/bin
SGLANG_BIN := .venv-sglang/bin
DATA_OPTION := $(if $(DATA),--data $(DATA))

.PHONY: demo test lint test-vllm test-sglang bench bench-speed bench-sglang bench-exact

demo: .venv/installed
	$(BIN)/structured-output generate --json-schema examples/person.json \
		"Ada Lovelace is 36 years old. She is a mathematician in London. Write her details as JSON."

test: .venv/installed
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-vllm: .venv-vllm/installed
	$(VLLM_BIN)/python -m pytest -q -n 2 --dist loadfile

test-sglang: .venv-sglang/installed
	$(SGLANG_BIN)/python -m pytest -q tests/integrations/sglang

bench: .venv/installed bench-speed
	$(BIN)/python -m benchmarks.kernels
	$(BIN)/python -m benchmarks.reasoning
	$(if $(DATA),$(BIN)/python -m benchmarks.masks $(DATA_OPTION))
	$(BIN)/python -m benchmarks.stalls $(DATA_OPTION)
	$(BIN)/python -m benchmarks.isolation
	$(BIN)/python -m benchmarks.memory $(DATA_OPTION)
	$(BIN)/python -m benchmarks.forward_pass $(DATA_OPTION)
	$(BIN)/python -m benchmarks.grammars
	$(BIN)/python -m benchmarks.budget $(DATA_OPTION)
	$(BIN)/python -m benchmarks.forced
	$(if $(DATA),$(BIN)/python -m benchmarks.tools $(DATA_OPTION))
	$(BIN)/python -m benchmarks.extraction

# Beside vLLM where its environment can be built, and beside the bare engines elsewhere.
bench-speed: .venv/installed
	if $(MAKE) .venv-vllm/installed; then bin=$(VLLM_BIN); else bin=$(BIN); fi; \
		$$bin/python -m benchmarks.speed $(DATA_OPTION)

bench-sglang: .venv-sglang/installed
	$(SGLANG_BIN)/python -m benchmarks.sglang $(DATA_OPTION)

bench-exact: .venv/installed
	$(if $(DATA),$(BIN)/python -m benchmarks.coverage $(DATA_OPTION))
	$(if $(DATA),$(BIN)/python -m benchmarks.agreement $(DATA_OPTION))
	$(BIN)/python -m benchmarks.soak --cache-mb 32

.venv/installed: requirements/dev.txt requirements/templates.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements/dev.txt -e .
	$(BIN)/pip install -q --no-deps -r requirements/templates.txt
	touch $@

# vLLM asks for GPU packages that its scheduler does not need, so the list is whole and nothing is resolved.
.venv-vllm/installed: requirements/vllm.txt pyproject.toml
	$(PYTHON) -m venv .venv-vllm
	$(VLLM_BIN)/pip install -q --no-deps -r requirements/vllm.txt -e .
	touch $@

.venv-sglang/installed: requirements/sglang.txt requirements/vllm.txt pyproject.toml
	$(PYTHON) -m venv .venv-sglang
	$(SGLANG_BIN)/pip install -q --no-deps -r requirements/sglang.txt -e .
	touch $@
