"""Which pixels the hands will cover."""
