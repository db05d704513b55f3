"""`shift`: what has changed in unlabelled rows, and how good a model is on them."""
