"""Pictures for people: the overlay, its viewer and the marker's sheet."""
