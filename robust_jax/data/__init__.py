"""Tables of examples: reading, generating, grouping, sampling and packing them."""
