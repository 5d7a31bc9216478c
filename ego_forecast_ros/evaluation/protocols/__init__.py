"""The papers' evaluation protocols, on their datasets and on labelled sets."""
