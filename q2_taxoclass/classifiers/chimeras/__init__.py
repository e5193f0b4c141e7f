"""Chimeras, for the classifiers that align: reads whose two ends are of different taxa."""
