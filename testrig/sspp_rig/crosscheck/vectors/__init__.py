"""Writes the cases of docs/vectors.json with the reference. The tests only read that file."""
