"""Write files without losing what is there."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ego_forecast_ros.errors import EgoForecastError


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise EgoForecastError(f"{path} already exists; choose another place, or delete it")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
