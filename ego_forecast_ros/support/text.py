"""Tables and JSON, as the commands write them."""

import json
from pathlib import Path
from typing import Any

from ego_forecast_ros.support.files import replacing


def aligned(rows: list[list[str]]) -> list[str]:
    """The lines of a table whose columns are aligned on the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def write_json(values: Any, path: Path) -> None:
    """NaN and infinities, which JSON lacks, are written as null."""
    finite = json.loads(json.dumps(values), parse_constant=lambda _: None)
    text = json.dumps(finite, indent=2) + "\n"
    with replacing(path) as file:
        file.write(text.encode())
