# make demo [SCENE=file.tif]   install, and run the main job
# make test                    the tests; make lint, make campaign: the other checks
PYTHON ?= python3
BIN := .venv/bin
OUT ?= out

.PHONY: demo test lint campaign

demo: .venv/installed
ifdef SCENE
	$(BIN)/cloudsieve run "$$SCENE" --out "$(OUT)"
else
	$(BIN)/cloudsieve demo --out "$(OUT)"
endif

# One thread each, since the test workers already fill the cores.
test: .venv/installed-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

campaign: .venv/installed-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto -m campaign

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The stamps are written last, so an interrupted install is simply done again.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-test: .venv/installed
	$(BIN)/pip install --quiet --editable ".[test,studies]"
	touch $@
