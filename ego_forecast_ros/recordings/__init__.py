"""Read frames from bags, videos, folders and cameras, and write results to files."""
