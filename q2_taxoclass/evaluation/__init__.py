"""The evaluation of Ziemski et al. (2021): folds, simulated samples, metrics and statistics."""
