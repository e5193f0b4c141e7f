"""What every classifier shares: sequences, the taxonomy, weights, the screen and the confidence rules."""
