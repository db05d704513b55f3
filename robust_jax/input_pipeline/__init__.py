"""From rows to batches: tokenizing, its cache, sampling, packing and shapes."""
