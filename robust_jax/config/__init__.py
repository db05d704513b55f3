"""Config keys: what they are, how files and flags set them, and which of them identify a run."""
