"""The model file, its migrations, and the pickles of q2-feature-classifier."""
