"""Many runs: which to make, making them, and choosing among them."""
