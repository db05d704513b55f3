"""From tables to a data set: the catalogue, downloads, splits, groups and environments."""
