"""The step, the loop around it, and what they leave on disk. None of it knows which method it runs."""
