"""Compiled loops. Importing one imports numba, so callers import them at the point of use."""
