"""The exceptions for failures that a user can fix."""

MAX_QUOTED_LENGTH = 200


class EgoForecastError(ValueError):
    """Bad input, a missing file or a missing install. The message names the cause."""


class NoForecastError(EgoForecastError):
    """There is no forecast for that hand at that time. This does not mean that the space is clear."""


def brief(cause: object) -> str:
    """An error or a value as one short line, since it may quote any amount of a bad file."""
    text = str(cause) or type(cause).__name__
    line = " ".join(text[:MAX_QUOTED_LENGTH].split())
    return f"{line}..." if len(text) > MAX_QUOTED_LENGTH else line
