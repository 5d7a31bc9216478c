.PHONY: demo test lint test-kilted gpu

# The venvs are installed uncompiled, and tests start many processes, so what one compiles must be kept for the next.
unexport PYTHONDONTWRITEBYTECODE

PYTEST_ENVIRONMENT = OMP_NUM_THREADS=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
PYTEST = $(PYTEST_ENVIRONMENT) .venv/bin/pytest
# Tests of nodes spend much of their time waiting, so two cores carry three workers.
WORKERS = 3
# It counts lost frames, so nothing else may load the machine.
ALONE = tests/nodes/test_two_machines.py

demo:
	@scripts/setup-venv demo
	.venv/bin/python -m ego_forecast_ros.nodes.demo

test:
	@scripts/setup-venv test
	@$(MAKE) --no-print-directory --jobs 2 --output-sync lint test-kilted
	$(PYTEST) -p xdist -n $(WORKERS) --dist loadfile --ignore $(ALONE)
	$(PYTEST) $(ALONE)

lint:
	@scripts/setup-venv test
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	PYTHONPATH=.venv/mypy-stubs .venv/bin/mypy
	.venv/bin/lint-imports --no-cache

test-kilted:
ifdef ROS_DISTRO
	@echo "Skipping the Kilted wheels, which must never be mixed with the sourced ROS $(ROS_DISTRO)."
else
	@scripts/setup-venv kilted
	$(PYTEST_ENVIRONMENT) .venv-kilted/bin/pytest tests/nodes/test_distribution.py
endif

gpu:
	python3 -c 'import torch; assert torch.cuda.is_available(), "torch sees no GPU"'
	python3 -m pytest --confcutdir tests/runtimes/cuda tests/runtimes/cuda
	PYTHONPATH=. python3 benchmarks/gpu.py
