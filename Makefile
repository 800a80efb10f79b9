# `make demo` and `make test` install what they need on Debian 12, and skip what is there.
# Elsewhere, install R and Python 3.11 or later first: see docs/install.md.

PYTHON ?= python3
# For example --no-optional, to skip compiling timeROC and easier.
SETUP_R_FLAGS ?=
DATA ?= ../shared/data
# Or some of those in benchmarks/run.sh, such as "cohorts everyday".
PARTS ?= all

BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT := $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get -qq
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
PYTEST := $(ONE_THREAD) $(BIN)/pytest

DEBIAN_R := r-base-core r-base-dev \
	$(shell awk -F'\t' 'NR > 1 && $$3 != "-" { print $$3 }' r_scripts/packages.tsv)
DEBIAN_PYTHON := python3 python3-venv python3-dev

# $(call debian,PACKAGES) installs those of PACKAGES that are missing, where there is apt.
define debian
	@command -v apt-get >/dev/null || exit 0; missing=; \
	for package in $(1); do \
		[ "$$(dpkg-query -W -f='$${db:Status-Status}' $$package 2>/dev/null)" = installed ] \
			|| missing="$$missing $$package"; \
	done; \
	[ -z "$$missing" ] || { \
		echo "Installing from Debian:$$missing"; \
		$(APT) update; $(APT) install --no-install-recommends $$missing; }
endef

.PHONY: demo test test-fast test-suite test-installs test-wheel test-git-url test-without-r \
	test-newest test-oldest bench lint docs setup system test-tools lock
.NOTPARALLEL:

demo: setup
	$(BIN)/uc-bridge demo -o demo

test: lint docs test-suite test-installs

test-fast: setup
	$(PYTEST) -q -n 2 --dist loadfile -m 'not slow'

test-suite: setup test-tools
	$(PYTEST) -n 2 --dist loadfile

# The next four targets, two at a time.
test-installs: setup test-tools
	$(PYTEST) -n 2 --dist loadfile -raP install_tests

test-wheel: setup
	$(PYTEST) install_tests/test_wheel.py -k 'not without_r'

test-without-r: .venv/.python-packages
	$(PYTEST) install_tests/test_wheel.py -k without_r

test-git-url: setup test-tools
	$(PYTEST) install_tests/test_git_url.py

test-newest: .venv/.python-packages
	$(PYTEST) -raP install_tests/test_newest.py

# The suite again, on the lower bounds in pyproject.toml. It is too slow to be part of `make test`.
test-oldest: setup test-tools
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/oldest
	$(BIN)/uv pip install --quiet --python build/oldest --resolution lowest-direct -e '.[cluster]'
	$(BIN)/uv pip install --quiet --python build/oldest -e '.[dev]'
	$(ONE_THREAD) build/oldest/bin/pytest -n 2 --dist loadfile

# Every figure in the docs; an hour and a half on two cores. See docs/results.md.
bench: setup
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m compileall -q uc_bridge
	PATH="$(CURDIR)/$(BIN):$$PATH" benchmarks/run.sh "$(DATA)" build/bench $(PARTS)

# A broken link fails the build.
docs: .venv/.python-packages
	$(BIN)/python -m sphinx --quiet --fresh-env --fail-on-warning docs build/site

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	LC_ALL=C.UTF-8 Rscript -e 'lints <- lintr::lint_dir("r_scripts"); print(lints); quit(status = length(lints) > 0)'

setup: .venv/.r-packages

system:
	$(call debian,ca-certificates $(DEBIAN_PYTHON) $(DEBIAN_R))

test-tools:
	$(call debian,chromium chromium-driver git procps)

$(BIN)/pip: | system
	$(PYTHON) -m venv .venv

# pip compiles what it installs, but not an editable package.
.venv/.python-packages: pyproject.toml constraints.txt | $(BIN)/pip
	RPY2_CFFI_MODE=ABI $(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,cluster]'
	$(BIN)/python -m compileall -q uc_bridge
	@touch $@

# The demo needs only what Debian has, so a package that is out of reach does not stop it.
# The next run tries again, and the tests fail without a required one.
.venv/.r-packages: r_scripts/packages.tsv | .venv/.python-packages
	@if $(BIN)/uc-bridge setup-r --development $(SETUP_R_FLAGS); then touch $@; \
	else echo "Going on without it."; fi

# Record the installed versions of what pyproject.toml asks for, leaving out the rest of .venv.
lock: setup
	$(BIN)/pip freeze --exclude-editable > .venv/installed.txt
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --no-header --no-annotate \
		--extra dev --extra cluster --constraint .venv/installed.txt pyproject.toml > .venv/locked.txt
	mv .venv/locked.txt constraints.txt
	Rscript r_scripts/renv.R r_scripts/packages.tsv renv.lock
