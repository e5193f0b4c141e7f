BIN := .venv/bin
QIIME_PACKAGES := q2cli q2-types q2-feature-classifier
DOWNSTREAM_PACKAGES := q2-taxa q2-feature-table q2-quality-control q2templates
COMPILE := uv pip compile --quiet --no-header --no-annotate --extra neural --extra dev pyproject.toml
LATEST_PYTHON := $(shell cat .python-version)
NEEDING_QIIME := plugin.py pipelines.py distributions.py docs.py stock_models.py \
	curation.py::test_the_pipelines_problems_are_metadata
SOURCES := $(shell find q2_taxoclass -name '*.py' -o -name '*.bib')

# ci/build-env leaves some bytecode to be written at first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: env demo test test-rachis test-latest test-packages lint kernels lock clean

env: .venv/.registered

.venv/.built: ci/build-env ci/stacks/2024.5.lock pyproject.toml
	ci/build-env .venv '>=3.11,<3.12' ci/stacks/2024.5.lock qiime $(QIIME_PACKAGES) $(DOWNSTREAM_PACKAGES)
	touch $@

# Before Python 3.12.3, rachis cannot unlock its cache at exit, and the next process waits three minutes.
.venv-rachis/.built: ci/build-env ci/qiime2_as_rachis.py ci/stacks/rachis.lock pyproject.toml
	ci/build-env .venv-rachis '>=3.12.3,<3.13' ci/stacks/rachis.lock $(QIIME_PACKAGES)
	touch $@

# What `pip install` gives outside QIIME 2: the newest release of each library, on the Python of .python-version.
.venv-latest/.built: ci/build-env ci/qiime2_as_rachis.py ci/stacks/latest.lock pyproject.toml .python-version
	ci/build-env .venv-latest '==$(LATEST_PYTHON).*' ci/stacks/latest.lock $(QIIME_PACKAGES) $(DOWNSTREAM_PACKAGES)
	touch $@

%/.registered: %/.built $(SOURCES)
	$*/bin/python -m compileall -q q2_taxoclass
	$*/bin/python plugin_setup.py
	touch $@

demo: env
	PATH="$(CURDIR)/$(BIN):$$PATH" ci/demo demo-output

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Otherwise both of pytest's processes would compile the same code.
kernels: env
	$(BIN)/python -m q2_taxoclass.compiling

test: lint kernels
	$(BIN)/pytest -n 2 --dist worksteal $(PYTEST_FLAGS)

test-rachis: .venv-rachis/.registered
	.venv-rachis/bin/pytest -n 2 --dist worksteal $(PYTEST_FLAGS)

# QIIME 2 cannot run its command, its metadata or the stock classifier on these releases, so their tests are left out.
test-latest: .venv-latest/.built
	.venv-latest/bin/pytest -n 2 --dist worksteal $(NEEDING_QIIME:%=--deselect tests/test_%) $(PYTEST_FLAGS)

test-packages:
	ci/check-packages

# Needs uv. Run it after changing the dependencies in pyproject.toml or ci/stacks/*.in.
lock:
	$(COMPILE) ci/stacks/2024.5.in --python-version 3.11 --output-file ci/stacks/2024.5.lock
	$(COMPILE) ci/stacks/rachis.in --python-version 3.12 --output-file ci/stacks/rachis.lock
	$(COMPILE) ci/stacks/latest.in --python-version $(LATEST_PYTHON) --upgrade --output-file ci/stacks/latest.lock \
		--overrides ci/stacks/latest.overrides

clean:
	rm -rf .venv* demo-output build dist *.egg-info
