"""Reads against reference sequences. Nothing here knows of taxa."""
