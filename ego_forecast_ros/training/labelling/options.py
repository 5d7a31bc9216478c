"""What `ego-forecast label` can be asked for. Importing this is cheap."""

DEFAULT_REVIEW_FRAMES = 30
MAX_REVIEW_FRAMES = 500  # they are held in memory, and share one contact sheet
