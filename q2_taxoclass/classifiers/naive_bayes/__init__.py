"""Naive Bayes on hashed k-mers."""
