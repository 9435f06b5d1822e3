PYTHON ?= python3
# Running needs no PyTorch, so the demo gets a small environment of its own.
RUN := .venv-run
DEV := .venv

.PHONY: demo test lint benchmark

demo: $(RUN)/installed
	$(RUN)/bin/reliefkit demo -o demo --overwrite

test: $(DEV)/installed
	$(DEV)/bin/pytest

lint: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy

benchmark: $(DEV)/installed
	$(DEV)/bin/python benchmarks/height.py
	$(DEV)/bin/python benchmarks/refine.py

$(RUN)/installed: pyproject.toml
	$(PYTHON) -m venv $(RUN)
	$(RUN)/bin/pip install --quiet -e .
	touch $@

$(DEV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet -c constraints.txt -e ".[train,dev]"
	touch $@
