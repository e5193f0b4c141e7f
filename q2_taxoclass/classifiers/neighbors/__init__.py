"""The neighbors classifier. docs/methods/neighbors.md states its model."""
