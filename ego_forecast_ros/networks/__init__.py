"""The torch definition of each network."""
