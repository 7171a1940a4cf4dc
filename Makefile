PYTHON ?= python3
# The folder of public data sets. Without it, the benchmarks make their own traffic.
DATA ?= $(wildcard ../shared/data)
FUZZ_SECONDS ?= 600
# The second compiler, which builds the wheel.
CLANG ?= clang++-14

BIN := .venv/bin
BUILD_BIN := $(CURDIR)/.venv-build/bin
VLLM_BIN := .venv-vllm/bin
SGLANG_BIN := .venv-sglang/bin
LIGHT_BIN := $(CURDIR)/.venv-light/bin
NEED_VLLM := tests/integrations/vllm tests/constraints/tools/test_vllm_parsers.py
NEED_SGLANG := tests/integrations/sglang
PYTEST := $(BIN)/python -m pytest -q -n 2 --dist loadfile $(addprefix --ignore ,$(NEED_VLLM) $(NEED_SGLANG))
DATA_OPTION := $(if $(DATA),--data $(DATA))

# The module is compiled once, into the package's own folder, where all three environments find it.
SUFFIX := $(shell $(PYTHON) -c "import sysconfig; print(sysconfig.get_config_var('EXT_SUFFIX'))")
CORE := structured_output/_core$(SUFFIX)
SANITIZED_CORE := build/sanitized/_core$(SUFFIX)
NATIVE := $(wildcard native/*/*)
PACKAGES := $(shell find structured_output reasoners -name '*.py')
EDITABLE := -e . --config-settings wheel.cmake=false
NANOBIND := "$(BUILD_BIN)/python" -m nanobind
CMAKE := "$(BUILD_BIN)/cmake"
CONFIGURE := $(CMAKE) --log-level=WARNING -G Ninja -DCMAKE_MAKE_PROGRAM="$(BUILD_BIN)/ninja" \
	-DPython_EXECUTABLE="$(BUILD_BIN)/python" -Dnanobind_DIR="$$($(NANOBIND) --cmake_dir)"
# For GCC on Linux. Python is not built with the sanitizers, so their runtime has to be loaded before it.
SANITIZED := LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:malloc_context_size=4 UBSAN_OPTIONS=print_stacktrace=1 \
	$(BIN)/python -m tests.core.with_build build/sanitized

.PHONY: demo core test test-slow test-sanitized fuzz lint lint-native test-vllm test-sglang test-light
.PHONY: bench bench-speed bench-engine bench-sglang bench-llama bench-exact

demo: .venv/installed
	$(BIN)/structured-output generate --json-schema examples/person.json \
		"Ada Lovelace is 36 years old. She is a mathematician in London. Write her details as JSON."

core: $(CORE)

test: .venv/installed
	$(PYTEST) -m "not slow"

test-slow: .venv/installed
	$(PYTEST) -m slow

# A sanitizer ends the process, so its report must not be captured. torch and the tokenizers would
# take minutes to load under it, so the one file that needs them is left out.
test-sanitized: .venv/installed $(SANITIZED_CORE)
	$(SANITIZED) pytest -q --capture=sys tests/core --confcutdir tests/core \
		--ignore tests/core/test_against_llguidance.py

fuzz: .venv/installed $(SANITIZED_CORE)
	$(SANITIZED) tests.core.fuzz --seconds $(FUZZ_SECONDS) --note build/last-fuzz-case

lint: .venv/installed lint-native
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# One unit is several times quicker to check. The analyzer looks into included sources only under this name.
lint-native: .venv/installed .venv-build/installed
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)
	mkdir -p build
	printf '#include "%s"\n' $(filter %.cpp,$(NATIVE)) > build/UnifiedSource.cpp
	$(BIN)/clang-tidy --quiet build/UnifiedSource.cpp -- -std=c++20 -Wall -Wextra -Wconversion -Wshadow \
		-I. -Inative -isystem "$$($(NANOBIND) --include_dir)" \
		-isystem "$$($(PYTHON) -c "import sysconfig; print(sysconfig.get_path('include'))")"

# What needs vLLM. It pins an older llguidance and transformers, so the few tests of those run here again.
test-vllm: .venv-vllm/installed
	$(VLLM_BIN)/python -m pytest -q -n 2 --dist loadfile $(NEED_VLLM) tests/tokens/test_tokenizer_kinds.py \
		tests/backends/test_engines_agree.py::test_rows_are_the_same_on_every_backend \
		tests/step/test_engine_faults.py tests/step/test_rows.py::test_no_mask_survives_a_path_that_was_left

test-sglang: .venv-sglang/installed
	$(SGLANG_BIN)/python -m pytest -q $(NEED_SGLANG)

# It runs on a copy of the tests, so that they find the installed wheel and not the source.
test-light: .venv-light/has-wheel build/gguf/smollm.gguf
	rm -rf build/light
	mkdir build/light
	cp -r tests examples docs pyproject.toml build/light
	cd build/light && GGUF_FOLDER=../gguf "$(LIGHT_BIN)/python" -m pytest -q -c /dev/null --rootdir . --noconftest \
		tests/test_light_install.py tests/test_engine_examples.py tests/tokens/test_own_vocabulary.py \
		tests/integrations/llama_cpp tests/core --ignore tests/core/test_against_llguidance.py

bench: .venv/installed bench-speed
	$(BIN)/python -m benchmarks.kernels
	$(BIN)/python -m benchmarks.kinds_of_step $(DATA_OPTION)
	$(BIN)/python -m benchmarks.reasoning
	$(BIN)/python -m benchmarks.streaming
	$(if $(DATA),$(BIN)/python -m benchmarks.masks $(DATA_OPTION))
	$(BIN)/python -m benchmarks.stalls $(DATA_OPTION)
	$(BIN)/python -m benchmarks.isolation
	$(BIN)/python -m benchmarks.memory $(DATA_OPTION)
	$(BIN)/python -m benchmarks.footprint
	$(BIN)/python -m benchmarks.forward_pass $(DATA_OPTION)
	$(BIN)/python -m benchmarks.grammars
	$(BIN)/python -m benchmarks.budget $(DATA_OPTION)
	$(BIN)/python -m benchmarks.drafts $(DATA_OPTION)
	$(BIN)/python -m benchmarks.drafted_answers
	$(if $(DATA),$(BIN)/python -m benchmarks.tools $(DATA_OPTION))
	$(BIN)/python -m benchmarks.extraction

# Beside vLLM where its environment can be built, and beside the bare engines elsewhere.
bench-speed: .venv/installed
	if $(MAKE) .venv-vllm/installed; then bin=$(VLLM_BIN); else bin=$(BIN); fi; \
		$$bin/python -m benchmarks.speed $(DATA_OPTION)

bench-engine: .venv-vllm/installed
	$(VLLM_BIN)/python -m benchmarks.engine_loop $(DATA_OPTION)

bench-sglang: .venv-sglang/installed
	$(SGLANG_BIN)/python -m benchmarks.sglang $(DATA_OPTION)

bench-llama: $(CORE) build/gguf/smollm.gguf
	"$(LIGHT_BIN)/python" -m benchmarks.llama_sampler build/gguf/smollm.gguf

bench-exact: .venv/installed
	$(if $(DATA),$(BIN)/python -m benchmarks.coverage $(DATA_OPTION))
	$(if $(DATA),$(BIN)/python -m benchmarks.agreement $(DATA_OPTION))
	$(BIN)/python -m benchmarks.soak --cache-mb 32

$(CORE): $(NATIVE) CMakeLists.txt .venv-build/installed
	$(CONFIGURE) -B build/release -DCMAKE_BUILD_TYPE=Release
	$(CMAKE) --build build/release
	$(CMAKE) --install build/release --prefix .
	touch $@

$(SANITIZED_CORE): $(NATIVE) CMakeLists.txt .venv-build/installed
	$(CONFIGURE) -B build/sanitized -DCMAKE_BUILD_TYPE=Debug -DSANITIZE=ON -DSTRICT=ON
	$(CMAKE) --build build/sanitized
	touch $@

.venv-build/installed: requirements/build.txt
	$(PYTHON) -m venv .venv-build
	"$(BUILD_BIN)/pip" install -q -r requirements/build.txt
	touch $@

# Whatever needs an environment needs a fresh module too, but a new module needs no new install.
.venv/installed .venv-vllm/installed .venv-sglang/installed: | $(CORE)

.venv/installed: requirements/dev.txt requirements/templates.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements/dev.txt $(EDITABLE)
	$(BIN)/pip install -q --no-deps -r requirements/templates.txt
	touch $@

# vLLM asks for GPU packages that its scheduler does not need, so the list is whole and nothing is resolved.
.venv-vllm/installed: requirements/vllm.txt pyproject.toml
	$(PYTHON) -m venv .venv-vllm
	$(VLLM_BIN)/pip install -q --no-deps -r requirements/vllm.txt $(EDITABLE)
	touch $@

.venv-sglang/installed: requirements/sglang.txt requirements/vllm.txt pyproject.toml
	$(PYTHON) -m venv .venv-sglang
	$(SGLANG_BIN)/pip install -q --no-deps -r requirements/sglang.txt $(EDITABLE)
	touch $@

# It has no torch, transformers, xgrammar or llguidance. conda-forge has llama.cpp already built.
# Its tokenizers is 1.0, which has another interface than the one that transformers pins.
.venv-light/installed: requirements/light.txt requirements/dev.txt
	rm -rf .venv-light
	micromamba create -q -y -p "$(CURDIR)/.venv-light" -c conda-forge \
		python=3.11 pip llama-cpp-python=0.3.16 'llama.cpp=*=cpu*'
	"$(LIGHT_BIN)/python" -m pip install -q -r requirements/light.txt
	"$(LIGHT_BIN)/python" -m pip install -q tokenizers==1.0.1
	touch $@

# With an empty PATH, the install can find no compiler.
.venv-light/has-wheel: .venv-light/installed $(NATIVE) $(PACKAGES) CMakeLists.txt pyproject.toml
	rm -rf build/wheel
	CXX=$(CLANG) "$(LIGHT_BIN)/python" -m pip wheel -q --no-deps -w build/wheel -C cmake.define.STRICT=ON .
	PATH= "$(LIGHT_BIN)/python" -m pip install -q --no-deps --no-index --force-reinstall build/wheel/*.whl
	touch $@

# llama.cpp's converter needs torch, so it runs in the full environment.
build/gguf/smollm.gguf: tests/integrations/llama_cpp/make_models.py .venv-light/installed | .venv/installed
	$(BIN)/python -m tests.integrations.llama_cpp.make_models "$(LIGHT_BIN)/convert_hf_to_gguf.py" build/gguf
