PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
DEMO := runs/demo
PYTEST := $(BIN)/python -m pytest --quiet --numprocesses=2 --dist=loadfile

.PHONY: install lint test test-slow test-all demo

install: .venv/installed

.venv/installed: .python-version setup.cfg pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps dm_control
	touch $@

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: install
	$(PYTEST) -m 'not slow'

test-slow: install
	$(PYTEST) -m slow

test-all: test test-slow

demo: install
	$(BIN)/python -m data_pipelines.generate --world=color_shapes --episodes=3000 --length=12 --views=5 --image_size=32 --output=$(DEMO)/episodes
	$(BIN)/python -m trainers.tgqn --flagfile=trainers/configs/demo.cfg --data=$(DEMO)/episodes --workdir=$(DEMO)/run
	$(BIN)/python -m export.saved_model --workdir=$(DEMO)/run --output=$(DEMO)/export
	$(BIN)/python examples/animate.py --export=$(DEMO)/export --data=$(DEMO)/episodes --output=$(DEMO)/rollouts.gif
