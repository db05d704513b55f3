"""What a method does before or after its main training."""
