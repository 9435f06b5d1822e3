PYTHON ?= python3
# Running needs no PyTorch, so the demo gets a small environment of its own.
RUN := .venv-run
DEV := .venv
PEERS := .venv-peers

.PHONY: demo test lint benchmark benchmark-peers

demo: $(RUN)/installed
	$(RUN)/bin/reliefkit demo -o demo --overwrite

# The viewer's tests need Chromium on the PATH, and the mesh validator needs Node. Without them they are skipped.
test: $(DEV)/installed
	-$(MAKE) node_modules
	OMP_NUM_THREADS=1 $(DEV)/bin/pytest --numprocesses auto --dist loadfile

lint: $(DEV)/installed node_modules
	npm run --silent lint
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy

benchmark: $(DEV)/installed
	$(DEV)/bin/python benchmarks/height.py
	$(DEV)/bin/python benchmarks/refine.py
	$(DEV)/bin/python benchmarks/landslides.py
	$(DEV)/bin/python benchmarks/scale.py split

benchmark-peers: $(DEV)/installed $(PEERS)/installed
	$(DEV)/bin/python benchmarks/measure.py --peers $(PEERS)

$(PEERS)/installed: benchmarks/peers.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet -r benchmarks/peers.txt
	touch $@

node_modules: package.json
	npm install --silent --no-package-lock
	touch $@

$(RUN)/installed: pyproject.toml
	$(PYTHON) -m venv $(RUN)
	$(RUN)/bin/pip install --quiet -e .
	touch $@

$(DEV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet -c constraints.txt -e ".[train,dev]"
	touch $@
