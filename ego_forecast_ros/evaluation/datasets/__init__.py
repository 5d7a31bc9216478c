"""The papers' datasets and our labelled sets. Training reads them too."""
