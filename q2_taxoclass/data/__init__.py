"""What ships with the package: one reference, the catalogue of the others, habitats and synonyms."""
