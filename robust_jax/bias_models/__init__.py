"""Counts and linear models on surface features: the bias models of training, and the baselines of an audit."""
