# Each target first installs what it needs, into .venv.
PYTHON ?= $(shell command -v python3.11 || command -v python3)
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install demo test lint lock

install: $(INSTALLED)

$(INSTALLED): pyproject.toml setup.py constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable . --group dev
	touch $@

demo: $(INSTALLED)
	$(BIN)/python -um batch_rl.fixed_replay.train --gin_files=configs/quantile_pong.gin \
		--gin_bindings='FixedReplayQuantileAgent.minq_weight=4.0'

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses=2

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Pins the versions that are installed now.
lock:
	{ echo '# The versions that the tests ran with. `make lock` rewrites it.'; \
		$(BIN)/python -m pip freeze --exclude-editable; } > constraints.txt
