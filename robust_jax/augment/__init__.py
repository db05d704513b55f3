"""New training rows, made from the training data alone."""
