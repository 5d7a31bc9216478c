"""`ego-forecast learn`: from a site's unlabelled recordings to better forecasters."""
