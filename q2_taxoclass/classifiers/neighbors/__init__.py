"""The neighbors classifier. docs/neighbors.md states its model."""
