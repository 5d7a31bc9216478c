.PHONY: demo test

demo:
	@scripts/setup-venv demo
	.venv/bin/python -m ego_forecast_ros.nodes.demo

test:
	@scripts/setup-venv test
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv/bin/pytest
