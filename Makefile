# Every target sets up what it needs in .venv. ARGS goes to gnn-bench or pytest.
PYTHON ?= python3
TORCH ?= torch==2.13.0
WHEELS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gnn-impls/wheels
GPU_OUT ?= results/runs/gpu
GPU_DEVICE ?= cuda
SPARSE := torch-scatter==2.1.2 torch-sparse==0.6.18

BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: setup bench test lint sparse gpu

setup: .venv/.base

.venv/.base: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --upgrade pip "setuptools>=77" wheel "$(TORCH)"
	$(PIP) --no-build-isolation --editable .
	touch $@

.venv/.gpu .venv/.dev: .venv/.%: .venv/.base
	$(PIP) --no-build-isolation --editable ".[$*]" pytest
	touch $@

bench: .venv/.base
	$(BIN)/gnn-bench run $(ARGS)

# Idle OpenMP threads sleep, or they would spin on the core that the other worker needs.
test: .venv/.dev
	OMP_WAIT_POLICY=PASSIVE $(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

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
