# Each target sets up what it needs, in $(VENV), given only a C compiler and Python 3.11 or later.
# JAX is the newest that this Python allows.
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
export PYTHONPATH := $(CURDIR)/python
export REDPOLL_PLUGIN := $(abspath $(BUILD))/libredpoll_pjrt.so

C_FILES := $(shell find src bench tests examples -name '*.[ch]' -o -name '*.cc')
CONFIGURE := $(BIN)/cmake -S . -G Ninja -DCMAKE_MAKE_PROGRAM=$(BIN)/ninja -DREDPOLL_TESTS=ON \
             $(CMAKE_FLAGS)
CTEST := $(BIN)/ctest -j $(JOBS) --output-on-failure --test-dir
only_tests = -R '^($(subst $() ,|,$(strip $(1))))$$'

.PHONY: plugin configure build bench demo test test-gpu check-full sanitize fuzz lint format clean
.PHONY: test-threads test-cross test-toolchains test-macos wheels

plugin: configure
	$(BIN)/cmake --build $(BUILD) --target plugins redpoll

configure: $(VENV)/build.installed
	$(CONFIGURE) -B $(BUILD)

build: configure
	$(BIN)/cmake --build $(BUILD)

demo: plugin
	$(BIN)/python examples/demo.py

# BENCH_FLAGS names programs or groups, or `--chart docs/performance.svg`.
bench: plugin
	$(BIN)/python bench/speed.py $(BENCH_FLAGS)

test: build $(VENV)/dev.installed
	$(CTEST) $(BUILD)
	$(BIN)/python -m pytest -n $(JOBS)

# For a machine with an NVIDIA GPU. It installs nothing: PYTHON must have JAX with its CUDA plugin.
GPU_BUILD ?= $(BUILD)-gpu
test-gpu:
	$(PYTHON) tests/hardware/run.py --build $(GPU_BUILD) $(GPU_FLAGS)

# The long sweeps, every conformance case, real libraries, language models from Hugging Face, and
# the wheels.
check-full: export REDPOLL_TEST_FULL := 1
check-full: $(VENV)/libraries.installed wheels test

# The C tests under sanitizers.
SANITIZERS ?= address,undefined
sanitize: $(VENV)/build.installed
	$(CONFIGURE) -B $(BUILD)-sanitize -DREDPOLL_SANITIZE=$(SANITIZERS) -DCMAKE_BUILD_TYPE=Sanitize
	$(BIN)/cmake --build $(BUILD)-sanitize --target c_tests
	$(CTEST) $(BUILD)-sanitize

# libFuzzer on each parser in turn, which needs clang. What it finds is left in $(BUILD)-fuzz.
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(notdir $(patsubst %/,%,$(wildcard tests/fuzz/*/)))
FUZZ_SEEDS ?=
fuzz: $(VENV)/build.installed
	$(CONFIGURE) -B $(BUILD)-fuzz -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Sanitize \
	  -DREDPOLL_SANITIZE=fuzzer-no-link,address,undefined
	$(BIN)/cmake --build $(BUILD)-fuzz --target fuzzer
	for target in $(FUZZ_TARGETS); do \
	  mkdir -p $(BUILD)-fuzz/$$target && REDPOLL_FUZZ_TARGET=$$target $(BUILD)-fuzz/tests/fuzzer \
	    -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=30 \
	    -artifact_prefix=$(BUILD)-fuzz/$$target- $(BUILD)-fuzz/$$target tests/fuzz/$$target \
	    $(FUZZ_SEEDS) || exit 1; \
	done

# The thread sanitizer, on the tests that start threads. Its fixed addresses clash with the wider
# randomisation of recent kernels.
THREADED_TESTS := context_test base_test pjrt_clients_test pjrt_devices_test pjrt_ffi_test pjrt_test random_programs_test \
                  pool_test resources_test routines_test runtime_test spmd_programs_test
test-threads: $(VENV)/build.installed
	$(CONFIGURE) -B $(BUILD)-threads -DREDPOLL_SANITIZE=thread -DCMAKE_BUILD_TYPE=Sanitize
	$(BIN)/cmake --build $(BUILD)-threads --target $(THREADED_TESTS)
	setarch $$(uname -m) -R $(CTEST) $(BUILD)-threads $(call only_tests,$(THREADED_TESTS))

# The other architecture, under qemu-user: a sample of the C tests, then tests/cross. The rest mostly
# exercise the evaluator, whose long double is very slow there.
CROSS_TESTS := base_test elements_test eval_test pjrt_devices_test pjrt_test random_loops_test \
               random_programs_test pool_test resources_test runtime_test
test-cross: build $(VENV)/dev.installed
	$(CONFIGURE) -B $(BUILD)-cross --toolchain cmake/cross.cmake -DCMAKE_BUILD_TYPE=Cross \
	  -DCMAKE_C_FLAGS_CROSS=-O1
	$(BIN)/cmake --build $(BUILD)-cross --target redpoll_pjrt redpoll run_programs $(CROSS_TESTS)
	env -u REDPOLL_TEST_FULL REDPOLL_TEST_ONE_IN=8 REDPOLL_TEST_UNDER_QEMU=1 \
	  $(CTEST) $(BUILD)-cross $(call only_tests,$(CROSS_TESTS))
	$(BIN)/python -m pytest --noconftest -n $(JOBS) tests/cross

# Other compilers and C libraries. They do not optimise, which would take most of the time.
TOOLCHAINS ?= clang musl-gcc
TOOLCHAIN_TESTS := pjrt_test random_programs_test pool_test resources_test runtime_test
test-toolchains: $(addprefix test-with-,$(TOOLCHAINS))
# The wheels are built with clang, whose complex arithmetic is not GCC's.
test-with-clang: TOOLCHAIN_TESTS += functions_test
test-with-%: $(VENV)/build.installed
	$(CONFIGURE) -B $(BUILD)-$* -DCMAKE_C_COMPILER=$* -DCMAKE_BUILD_TYPE=None
	$(BIN)/cmake --build $(BUILD)-$* --target redpoll_pjrt redpoll $(TOOLCHAIN_TESTS)
	REDPOLL_TEST_ONE_IN=8 $(CTEST) $(BUILD)-$* $(call only_tests,$(TOOLCHAIN_TESTS))

# Links for macOS on Arm, which is all that can be done without a Mac. It does not optimise.
test-macos: plugin $(VENV)/zig.installed
	$(CONFIGURE) -B $(BUILD)-macos --toolchain cmake/zig.cmake -DZIG_TARGET=aarch64-macos.11.0 \
	  -DCMAKE_BUILD_TYPE=None -DREDPOLL_TESTS=OFF
	$(BIN)/cmake --build $(BUILD)-macos --target plugins redpoll
	$(BIN)/python examples/mlp_in_c/export.py $(BUILD)-macos/mlp.mlir > /dev/null
	$(BUILD)/redpoll compile $(BUILD)-macos/mlp.mlir -o $(BUILD)-macos/mlp.o --isa neon \
	  --object-format mach-o
	$(BIN)/python -m ziglang cc -target aarch64-macos.11.0 -I $(BUILD)-macos \
	  examples/mlp_in_c/main.c $(BUILD)-macos/mlp.o $(BUILD)-macos/libredpoll_runtime.a \
	  -o $(BUILD)-macos/mlp

# The sdist, and wheels for the oldest glibc that jaxlib serves. auditwheel checks and tags them.
WHEEL_ARCHES ?= x86_64 aarch64
wheels: $(addprefix wheel-,$(WHEEL_ARCHES))
	$(BIN)/python -m build --sdist --outdir dist
	$(BIN)/twine check --strict dist/*
wheel-%: $(VENV)/zig.installed $(VENV)/wheels.installed
	rm -rf $(BUILD)-wheels/$*.dist dist/*_$*.whl
	_PYTHON_HOST_PLATFORM=linux-$* $(BIN)/python -m build --wheel --outdir $(BUILD)-wheels/$*.dist \
	  -C build-dir=$(BUILD)-wheels/$* -C cmake.toolchain-file=$(CURDIR)/cmake/zig.cmake \
	  -C cmake.define.ZIG_TARGET=$*-linux-gnu.2.27 -C install.strip=false \
	  -C cmake.define.ZIG=$$($(BIN)/python -c 'import ziglang; print(*ziglang.__path__)')/zig
	$(BIN)/auditwheel repair -w dist $(BUILD)-wheels/$*.dist/*.whl

lint: configure $(VENV)/dev.installed
	$(BIN)/clang-format --dry-run -Werror $(C_FILES)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	@echo clang-tidy
	@printf '%s\n' $(filter-out examples/mlp_in_c/%,$(filter %.c,$(C_FILES))) | xargs -P $(JOBS) -n 8 $(BIN)/clang-tidy -p $(BUILD) \
	  --quiet --extra-arg=-fno-caret-diagnostics

format: $(VENV)/dev.installed
	$(BIN)/clang-format -i $(C_FILES)
	$(BIN)/ruff format .

clean:
	rm -rf $(BUILD) $(BUILD)-sanitize $(addprefix $(BUILD)-,threads cross gpu macos wheels $(TOOLCHAINS)) $(BUILD)-fuzz

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(patsubst %,$(VENV)/%.installed,dev libraries zig wheels): | $(VENV)/build.installed
$(VENV)/%.installed: requirements-%.txt | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --upgrade --quiet --disable-pip-version-check -r $<
	touch $@
