"""Score forecasts on recordings against what later happened, and report it."""
