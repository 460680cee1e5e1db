# Each target first installs what it needs, into .venv.
PYTHON ?= $(shell command -v python3.11 || command -v python3)
VENV := .venv
BIN := $(VENV)/bin
PACKAGE := $(VENV)/.package
INSTALLED := $(VENV)/.installed

.PHONY: install demo test test-all test-lowest lint docs tutorial lock bench wheels

install: $(INSTALLED)

$(PACKAGE): pyproject.toml setup.py constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

# With the developers' tools.
$(INSTALLED): $(PACKAGE)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable . --group dev
	touch $@

demo: $(PACKAGE)
	$(BIN)/python -um batch_rl.fixed_replay.train --gin_files=configs/quantile_pong.gin \
		--gin_bindings='FixedReplayQuantileAgent.minq_weight=4.0'

PYTEST := $(BIN)/python -m pytest --numprocesses=2 --dist=worksteal

test: $(INSTALLED)
	KERAS_BACKEND=tensorflow $(PYTEST) -m 'not slow'

test-all: test
	KERAS_BACKEND=tensorflow $(PYTEST) -m slow
	KERAS_BACKEND=jax $(PYTEST) -m each_backend

# With every package at the lower bound that pyproject.toml states.
LOWEST := .venv-lowest
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	sed 's/\[[a-z0-9,]*\]>=/>=/g' pyproject.toml | grep -oE '[a-z0-9-]+>=[0-9.]+' | sed 's/>=/==/' \
		> $(LOWEST)/bounds.txt
	echo 'tensorflow-metadata==1.17.1' >> $(LOWEST)/bounds.txt  # The tests'. Later ones need protobuf 6.
	$(LOWEST)/bin/python -m pip install --quiet 'pip>=25.1'
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/bounds.txt --editable . --group dev
	$(MAKE) test-all VENV=$(LOWEST) --assume-old=$(LOWEST)/.installed

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(INSTALLED)
	$(BIN)/python docs/tools/reference.py
	$(BIN)/mkdocs build --strict

# Runs the tutorial anew, and writes its page.
tutorial: $(INSTALLED)
	rm -rf runs/tutorial
	$(BIN)/python docs/tools/tutorial_page.py

RIVAL := .venv-d3rlpy

$(RIVAL)/.installed: benchmarks/speed/requirements-d3rlpy.txt
	$(PYTHON) -m venv $(RIVAL)
	$(RIVAL)/bin/python -m pip install --quiet --requirement $<
	touch $@

# For a GPU: make bench FLAGS=--gpu
bench: $(INSTALLED) $(RIVAL)/.installed
	$(BIN)/python benchmarks/speed/compare.py --d3rlpy_python=$(RIVAL)/bin/python $(FLAGS)

# For gpu_check.py on a Linux x86-64 host without a network.
HOST_PYTHON ?= 3.12
wheels: $(INSTALLED)
	rm -rf .whl
	$(BIN)/python -m pip download --quiet --no-deps --only-binary=:all: --dest .whl \
		--python-version $(HOST_PYTHON) $(foreach n,17 27 28,--platform manylinux_2_$(n)_x86_64) \
		--platform manylinux2014_x86_64 --constraint constraints.txt \
		--requirement benchmarks/speed/requirements-gpu-check.txt
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir .whl gym==0.26.2

# Pins the versions that are installed now.
lock:
	{ echo '# The versions that the tests ran with. `make lock` rewrites it.'; \
		$(BIN)/python -m pip freeze --exclude-editable; } > constraints.txt
