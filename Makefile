# Every target first sets up what it needs in .venv, so each one works in a fresh clone.
PYTHON ?= python3
CUDA ?= 13
BIN := .venv/bin
GPU_BIN := .venv/cuda$(CUDA)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
SPHINX := $(BIN)/sphinx-build -W --keep-going -d docs/_build/doctrees

.PHONY: help build bench gpu test lint docs edition notebooks clean

help:
	@echo "make bench      time the ladder on this machine, and draw it in results/"
	@echo "make gpu        test and time the GPU tiers (CUDA=12 for an older driver)"
	@echo "make notebooks  open the lessons"
	@echo "make test       run the tests on every core (ARGS='-m slow' for the exhaustive ones)"
	@echo "make build      compile whatever has changed"
	@echo "make lint       run ruff, cython-lint and mypy"
	@echo "make docs       run the lessons and build the manual in docs/_build/html"
	@echo "make edition    run the lessons and renew their copy with output in docs/edition"
	@echo "make clean      remove everything that was built, .venv included"
	@echo "ARGS='...' passes options to bench, test, edition and notebooks."

build: .venv/has-package
	$(BIN)/python setup.py --quiet build_ext --inplace

bench: build
	$(BIN)/gemm-tiers bench --out results $(ARGS)

# The tests also run the kernels of CPUs other than this one, which only they need built.
test: export GEMM_TIERS_EMULATED = 1
# There is a process on every core, so an idle thread must not spin.
test: export OMP_WAIT_POLICY = passive
test: export OPENBLAS_THREAD_TIMEOUT = 4
# Many tests start a Python, which should not have to compile our modules each time.
test: export PYTHONDONTWRITEBYTECODE =
test: build .venv/has-test
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal $(ARGS)

# The suite comes first: if there is no GPU it says why, where the tests would only be skipped.
gpu: .venv/cuda$(CUDA)/ready
	$(GPU_BIN)/python setup.py --quiet build_ext --inplace
	$(GPU_BIN)/gemm-tiers gpu --out results
	$(GPU_BIN)/python -m pytest -q tests/gpu -m "" -k hardware
	$(GPU_BIN)/python -m pytest -q tests/shared -m "" -k "cublas or cuda:"
	if command -v compute-sanitizer; then compute-sanitizer --tool memcheck --error-exitcode 1 \
	  $(GPU_BIN)/python -m pytest -q tests/gpu -k "hardware and not test_hardware"; \
	else echo "compute-sanitizer is not installed, so memory accesses were not checked."; fi

# Each version of CUDA has its own environment. CuPy loads the newest of NVIDIA's libraries that it
# finds, and torch brings its own, so the two must be installed together and with no others.
.venv/cuda%/ready: pyproject.toml | .venv/has-package
	.venv/bin/python -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement .venv/build-tools.txt
	$(@D)/bin/python -m pip install --quiet --no-build-isolation --editable '.[test,cuda$*-bench]'
	@touch $@

lint: .venv/has-lint .venv/has-test .venv/has-docs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(BIN):$$PATH" $(BIN)/cython-lint tiers  # It runs pycodestyle by name.
	$(BIN)/mypy

docs: build .venv/has-docs
	$(BIN)/python docs/run_lessons.py
	$(SPHINX) -q -b html docs docs/_build/html
	$(SPHINX) -b doctest docs docs/_build/doctest

edition: build .venv/has-docs
	$(BIN)/python docs/write_edition.py $(ARGS)

# JupyterLab serves the whole clone, so that the lessons' links to ../docs work, and its settings
# open those pages rendered. In a container the user is usually root.
notebooks: build .venv/has-notebooks
	$(BIN)/jupyter lab --allow-root --ServerApp.root_dir=. \
	  --LabApp.app_settings_dir=docs/jupyterlab --LabApp.default_url=/lab/tree/notebooks/README.md $(ARGS)

clean:
	rm -rf .venv build dist docs/_build docs/lessons *.egg-info
	find tiers -name '*.so' -delete

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit( \
	  "gemm-tiers needs Python 3.11 or later. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; false; }

# The build tools live in .venv too, so that a later build compiles only what has changed.
.venv/has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -c 'import tomllib; project = tomllib.load(open("$<", "rb")); \
	  print(*project["build-system"]["requires"], sep="\n")' > .venv/build-tools.txt
	$(PIP) --requirement .venv/build-tools.txt
	@echo "Compiling. The first build takes a minute or two."
	$(PIP) --no-build-isolation --editable .
	@touch $@

# One stamp for each extra in pyproject.toml. The package is there already, so pip only adds to it.
.venv/has-%: .venv/has-package
	$(PIP) 'gemm-tiers[$*]'
	@touch $@
