"""Holds the Rust implementation and the reference to the same behaviour, with no ports or clock.

`player` drives the reference step by step, as `sspp-sim play` drives the Rust. `vectors` writes
docs/vectors.json, and `differential` compares the two on generated messages.
"""
