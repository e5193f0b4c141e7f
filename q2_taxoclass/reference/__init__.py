"""Building and repairing a reference, and cutting it to primers."""
