"""Telling when not to trust a prediction: anomaly scores, calibration and abstention."""
