"""Score forecasts on recordings and datasets, and report the results."""
