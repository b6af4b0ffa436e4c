PYTHON ?= python3
BIN = .venv/bin

.PHONY: report test lint bench reference pango

report: .venv/.runs pango  ## run the example jobs
	$(BIN)/procreg run jobs
	@echo "Open outputs/index.html"

test: .venv/.tests pango
	$(BIN)/pytest -q -n auto

lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.tests pango  ## ONLY="small long" picks workloads
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m tests.bench $(ONLY)

reference: .venv/.runs  ## rewrite docs/reference.md and the JSON Schema
	$(BIN)/python -m procreg.job.reference

.venv/.runs: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	$(BIN)/python -m compileall -q procreg
	touch $@

.venv/.tests: .venv/.runs
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test,lint]'
	touch $@

# WeasyPrint needs this system library to write PDF.
pango: .venv/.runs
	@$(BIN)/python -c 'import weasyprint' >/dev/null 2>&1 || { \
	  root=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	  if command -v apt-get >/dev/null; then \
	    $$root apt-get update -qq && $$root apt-get install -y -qq libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0; \
	  elif command -v dnf >/dev/null; then $$root dnf install -y pango; \
	  elif command -v brew >/dev/null; then brew install pango; \
	  else echo "Install Pango with your system's package manager, then run make again." >&2; exit 1; fi; }
