"""The data: packed sequences, names, the taxonomy, class weights and posteriors."""
