PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Two test processes share the machine, so each keeps its libraries to one thread. Every command that they start
# would compile the source again where Python may not cache it.
PYTEST := $(BIN)/python -m compileall -q components pipeline && OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 \
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo check test test-engines tools bench bench-accuracy bench-gate lint check-backbones constraints

install: $(INSTALLED)

# Any Python can run uv, which finds or downloads the one in .python-version.
.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear build/uv
	build/uv/bin/pip install --quiet --constraint constraints.txt uv
	build/uv/bin/uv venv --quiet --clear --seed --no-project .venv

$(INSTALLED): .venv/pyvenv.cfg setup.py constraints.txt
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--constraint constraints.txt --editable '.[airflow,dask,hadoop,jax,kubernetes,postgres,dev]'
	touch $@

demo: install
	$(BIN)/photomill demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	PYRIGHT_PYTHON_IGNORE_WARNINGS=1 $(BIN)/pyright

# The steps called directly, and the runner on trivial steps.
check: lint
	$(PYTEST) tests/components tests/pipeline/test_runner.py tests/pipeline/test_config.py

test: lint
	$(PYTEST) --durations 10 -m 'not slow'

# Kubernetes's control plane and Docker Compose. The tests that need them are skipped until this has run.
tools: build/tools

build/tools:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge \
		kubernetes-server=1.34 kubernetes-client=1.34 etcd docker-compose

# Needs JDK 25, Maven and PostgreSQL.
test-engines: install tools
	CI=true $(BIN)/pytest --durations 10 -m slow

# The alternatives get an environment of their own. BENCH takes options, such as `--only convert --repeats 1`.
bench: install
	@test -d "$(PHOTOS)" || { echo "Name a folder with a folder of JPEGs per class: make bench PHOTOS=..."; exit 2; }
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-peers/bin/python -r benchmarks/peers/requirements.txt
	$(BIN)/python -m compileall -q components pipeline
	$(BIN)/python benchmarks/bench.py "$(PHOTOS)" $(BENCH)

# So does AutoGluon. BENCH takes options, such as `--only standard`.
bench-accuracy: install
	@test -n "$(SETS)" || { echo "Name one or more sources: make bench-accuracy SETS='...'"; exit 2; }
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-autogluon
	$(BIN)/uv pip install --quiet --python .venv-autogluon/bin/python autogluon.multimodal==1.6.3
	$(BIN)/python benchmarks/accuracy.py $(SETS) $(BENCH)

bench-gate: install
	@test -n "$(SETS)" || { echo "Name two or more sources: make bench-gate SETS='...'"; exit 2; }
	$(BIN)/python benchmarks/gate/simulate.py $(SETS) $(BENCH)

# PyTorch gets an environment of its own, since nothing else needs it.
check-backbones: install
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-torch
	$(BIN)/uv pip install --quiet --python .venv-torch/bin/python torch timm transformers pydantic
	.venv-torch/bin/python benchmarks/check_backbones.py reference build/reference
	$(BIN)/python benchmarks/check_backbones.py compare build/reference

constraints: install
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --upgrade --no-header --no-annotate \
		--all-extras setup.py --output-file constraints.txt
