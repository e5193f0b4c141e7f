"""The path that every classifier takes from reads to the result table."""
