"""Writes the cases of docs/vectors.json with the reference."""
