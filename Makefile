UV := .tools/bin/uv
SYNC := UV_PYTHON_DOWNLOADS=never $(UV) sync --frozen --inexact --extra ros

.PHONY: setup demo test lint bench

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

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

bench: $(UV)
	$(SYNC) --group bench
	.venv/bin/python -m benchmarks
