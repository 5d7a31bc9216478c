"""Tables and JSON, as the commands write them."""

import json
from pathlib import Path
from typing import Any

from ego_forecast_ros.support.files import replacing


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def write_json(values: Any, path: Path) -> None:
    """A figure that does not exist is null."""
    with replacing(path) as file:
        file.write(
            (json.dumps(json.loads(json.dumps(values), parse_constant=lambda _: None), indent=2) + "\n").encode()
        )
