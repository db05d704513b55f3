"""Changes to the training data, learned from it alone."""
