"""Compiling, threads, progress, parameters and checks of arrays. Nothing here knows of biology."""
