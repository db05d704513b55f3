"""Starts `robust-jax` commands on more hardware. Each place has `check`, `train` and `sweep`."""
