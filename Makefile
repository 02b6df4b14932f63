# Every target first sets up what it needs in .venv, so each one works in a fresh clone.
# make.py does that, and has the targets that must also work where there is no make.
PYTHON ?= $(firstword $(wildcard .venv/bin/python) python3)
CUDA ?= 13
BIN := .venv/bin
GPU_BIN := .venv/cuda$(CUDA)/bin
SPHINX := $(BIN)/sphinx-build -W --keep-going -d docs/_build/doctrees

.PHONY: help build bench gpu test lint docs edition notebooks wheels check-wheels publish clean

help:
	@echo "make bench      time the ladder on this machine, and draw it in results/"
	@echo "make gpu        test and time the GPU tiers (CUDA=12 for an older driver)"
	@echo "make notebooks  open the lessons"
	@echo "make test       run the tests on every core (ARGS='-m slow' for the exhaustive ones)"
	@echo "make build      compile whatever has changed"
	@echo "make lint       run ruff, cython-lint and mypy"
	@echo "make docs       run the lessons and build the manual in docs/_build/html"
	@echo "make edition    run the lessons and renew their copy with output in docs/edition"
	@echo "make wheels     build the sdist and every platform's wheels in dist/"
	@echo "make check-wheels  build them for one Python, and test them as far as Linux can"
	@echo "make publish    upload dist/"
	@echo "make clean      remove everything that was built, .venv included"
	@echo "ARGS='...' passes options to bench, test, edition, notebooks, wheels and check-wheels."

build:
	$(PYTHON) make.py build

bench test notebooks:
	$(PYTHON) make.py $@ $(ARGS)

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

wheels: .venv/has-wheels
	$(BIN)/python -m wheels build $(ARGS)

check-wheels: .venv/has-wheels
	$(BIN)/python -m wheels check $(ARGS)

publish: .venv/has-wheels
	$(BIN)/uv publish

clean:
	rm -rf .venv build dist docs/_build docs/lessons *.egg-info
	find tiers \( -name '*.so' -o -name '*.pyd' \) -delete

# One stamp for the package, and one for each extra in pyproject.toml.
.venv/has-%: pyproject.toml
	$(PYTHON) make.py install $*
