"""A read's strand, whether it is the reference's marker, and the stretch of it that the reference covers."""
