"""Models that are not our own networks: Python objects that predict, and files of predictions."""
