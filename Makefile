# Every target sets up what it needs in .venv. ARGS goes to gnn-bench or pytest.
PYTHON ?= python3
OLDEST_PYTHON ?= python3.12
TORCH ?= torch==2.13.0
WHEELS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gnn-impls/wheels
GPU_OUT ?= results/runs/gpu
GPU_DEVICE ?= cuda
SPARSE := torch-scatter==2.1.2 torch-sparse==0.6.18

BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check
PIP := $(BIN)/python $(INSTALL)
OLDEST := .venv-oldest/bin

# $(call is_new_enough,PYTHON,ADVICE)
is_new_enough = $(1) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
  "gnn-impls needs Python 3.11 or later, but $(1) is %d.%d. $(2)" % sys.version_info[:2])'

# $(call environment,VARIABLE) makes the target's folder with the Python that VARIABLE names.
# If the commands that follow it fail, a folder that was made here is removed again.
environment = set -e; \
  if test -e $(@D); then $(call is_new_enough,$(@D)/bin/python,Remove $(@D) and try again.); \
  else $(call is_new_enough,$($(1)),Name another: make $(1)=python3.12 $(MAKECMDGOALS)); \
    trap 'test -e $@ || rm -rf $(@D)' EXIT; trap 'exit 130' INT TERM; $($(1)) -m venv $(@D); \
  fi

.PHONY: setup bench test test-slow test-oldest lint sparse gpu

setup: .venv/.base

.venv/.base: pyproject.toml
	@$(call environment,PYTHON); \
	echo "Installing torch and gnn-impls into $(@D), which takes a few minutes."; \
	$(PIP) --upgrade pip "setuptools>=77" wheel "$(TORCH)"; \
	$(PIP) --no-build-isolation --editable .; \
	touch $@

.venv/.gpu .venv/.dev: .venv/.%: .venv/.base
	$(PIP) --no-build-isolation --editable ".[$*]" pytest
	touch $@

bench: .venv/.base
	$(BIN)/gnn-bench run $(ARGS)

# Idle OpenMP threads sleep, or they would spin on the core that the other worker needs.
PYTEST := OMP_WAIT_POLICY=PASSIVE $(BIN)/python -m pytest -n 2 --dist worksteal

test: .venv/.dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: .venv/.dev
	$(PYTEST) -m slow $(ARGS)

.venv-oldest/.base: pyproject.toml scripts/lower_bounds.py
	@$(call environment,OLDEST_PYTHON); \
	echo "Installing each dependency at its lower bound into $(@D)."; \
	$(OLDEST)/python scripts/lower_bounds.py > $(@D)/pins.txt; \
	$(OLDEST)/python $(INSTALL) --requirement $(@D)/pins.txt --editable . pytest; \
	touch $@

test-oldest: .venv-oldest/.base
	$(OLDEST)/gnn-bench check
	$(OLDEST)/python -m pytest tests/layers tests/export tests/backends/fused_gpu/test_kernels.py $(ARGS)
	$(OLDEST)/gnn-bench run --preset smoke --out .venv-oldest/smoke --overwrite

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The two packages come only as source and take many minutes to build, so the wheels are kept.
# They fit one torch, which pip's own cache does not know. Each build uses one core.
sparse: .venv/.base
	kept="$(WHEELS)/torch-$$($(BIN)/python -c 'import torch; print(torch.__version__)')"; \
	mkdir -p "$$kept"; \
	install() { $(PIP) --no-deps --force-reinstall --no-index --find-links "$$kept" "$$@"; }; \
	for package in $(SPARSE); do \
	  install --dry-run $$package 2>/dev/null && continue; \
	  echo "Building $$package. This needs a C++ compiler and takes several minutes."; \
	  CPPFLAGS="$$CPPFLAGS -g0" $(BIN)/python -m pip wheel --quiet \
	    --no-build-isolation --no-deps --no-cache-dir --wheel-dir "$$kept" $$package & \
	done; \
	wait; \
	install $(SPARSE)
	$(BIN)/python -c "import torch_scatter, torch_sparse"

# With GPU_PYTHON, an interpreter that already has torch, nothing is installed or downloaded.
GPU_SETUP := $(if $(GPU_PYTHON),,.venv/.gpu)
GPU := $(or $(GPU_PYTHON),$(BIN)/python) scripts/gpu.py --device $(GPU_DEVICE) --out "$(GPU_OUT)"
.NOTPARALLEL:

gpu: $(GPU_SETUP)
	$(GPU) $(ARGS)

# One part, such as `make gpu-first` or `make gpu-race_10m-gat`.
gpu-%: $(GPU_SETUP)
	$(GPU) --part $* $(ARGS)
