"""The one exception for failures that a user can fix."""


class EgoForecastError(ValueError):
    """Bad input, a missing file or a missing install. The message names the cause."""
