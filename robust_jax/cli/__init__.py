"""The command line: the only flags, and the only process-wide settings."""
