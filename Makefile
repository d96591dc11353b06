PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo test quick lint bytecode bench system-packages clean

# make demo SOURCE="spam=Junk.mbox ham=Inbox.mbox" streams your own mail.
demo: .venv/installed
	@exec $(BIN)/stream-nb demo $(SOURCE)

# The two installs run side by side. Three processes keep two cores busy, since many tests wait for a
# server. Taken in the files' own order, the long fault run starts early.
test:
	@$(MAKE) --no-print-directory --jobs 2 system-packages lint bytecode
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

# Lint, and every test that needs no server, browser, Java or download.
quick: lint bytecode
	QUICK_TESTS=true CI= $(BIN)/pytest --numprocesses 2 --dist loadfile -rfE

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE, each would compile the package again.
bytecode: | $(BIN)/python
	@$(BIN)/python -m compileall -q stream_nb

bench: system-packages bytecode .venv/installed-bench
	$(BIN)/python -m benchmarks

system-packages:
	@.ci/system-packages

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@

clean:
	rm -rf .venv .*_cache .hypothesis dist
