BIN := .venv/bin
QIIME_PACKAGES := qiime q2cli q2-types q2-feature-classifier
DOWNSTREAM_PACKAGES := q2-taxa q2-feature-table q2-quality-control q2templates
SOURCES := $(shell find q2_taxoclass -name '*.py' -o -name '*.bib')

.PHONY: env demo test lint lock clean

env: .venv/.registered

.venv/.built: ci/build-env ci/stacks/2024.5.lock pyproject.toml
	ci/build-env .venv 3.11 ci/stacks/2024.5.lock $(QIIME_PACKAGES) $(DOWNSTREAM_PACKAGES)
	touch $@

.venv/.registered: .venv/.built $(SOURCES)
	$(BIN)/python -m compileall -q q2_taxoclass
	$(BIN)/python plugin_setup.py
	touch $@

demo: env
	PATH="$(CURDIR)/$(BIN):$$PATH" ci/demo demo-output

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest -n 2

# Needs uv. Run it after changing the dependencies in pyproject.toml or ci/stacks/*.in.
lock:
	uv pip compile --quiet --no-header --no-annotate pyproject.toml ci/stacks/2024.5.in --extra neural --extra dev \
		--python-version 3.11 --output-file ci/stacks/2024.5.lock

clean:
	rm -rf .venv demo-output build dist *.egg-info
