UV := .tools/bin/uv
# rclpy's wheels end at Python 3.13. If there is only a later one, uv fetches an earlier.
SYNC := $(UV) sync --python '>=3.10,<3.14' --frozen --inexact --compile-bytecode --extra ros

# These start real-time processes, and so get the machine to themselves.
NODES := test/nodes test/launch

CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))

.PHONY: setup demo test test-long lint bench gazebo test-gazebo test-hosts test-install test-safety

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv

setup: $(UV)
	$(SYNC)

demo: $(UV)
	$(SYNC) --no-dev
	.venv/bin/lqbr demo

test: MARKS := not long
test-long: MARKS := long
test test-long: setup
	OPENBLAS_NUM_THREADS=1 .venv/bin/python -m pytest -m "$(MARKS)" -n 2 --dist loadfile $(NODES:%=--ignore %)
	.venv/bin/python -m pytest -m "$(MARKS)" $(NODES)

test-safety: setup
	LQBR_ARMS=others OPENBLAS_NUM_THREADS=1 .venv/bin/python -m pytest -n 2 test/safety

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
