"""What needs a whole reference: its wrong labels, and what its marker cannot tell apart."""
