"""What `--config.method` can name."""
