"""The report on recordings, as text and as HTML."""
