"""What needs a whole sample: class weights and abundances."""
