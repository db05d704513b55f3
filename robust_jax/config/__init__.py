"""Config keys: what they are, and how files and flags set them. Inside, a config is a flat dict with dotted keys."""
