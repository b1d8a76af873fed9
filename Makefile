UV := .tools/bin/uv
SYNC := UV_PYTHON_DOWNLOADS=never $(UV) sync --frozen --inexact --compile-bytecode --extra ros

CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))

.PHONY: setup demo test lint bench gazebo test-gazebo test-hosts test-install

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv

setup: $(UV)
	$(SYNC)

demo: $(UV)
	$(SYNC) --no-dev
	.venv/bin/lqbr demo

test: setup
	.venv/bin/python -m pytest

gazebo: setup
	@test -n "$(CONDA)" || { echo "Gazebo comes from conda-forge: install micromamba."; exit 2; }
	.venv/bin/python -m lqbr_control.simulation.gazebo.install | xargs -r $(CONDA) create --yes --quiet

test-gazebo: export LQBR_REQUIRE_GAZEBO := 1
test-gazebo test-hosts test-install: test-%: setup
	.venv/bin/python -m pytest -rsP test/$*

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

bench: $(UV)
	$(SYNC) --group bench
	.venv/bin/python -m benchmarks
