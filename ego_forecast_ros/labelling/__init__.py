"""Make training sets from recordings, with no manual work."""
