"""The exceptions for failures that a user can fix."""


class EgoForecastError(ValueError):
    """Bad input, a missing file or a missing install. The message names the cause."""


class NoForecastError(EgoForecastError):
    """There is no forecast for that hand at that time. This does not mean that the space is clear."""
