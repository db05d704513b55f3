"""Using a finished model: scoring it, predicting with it and exporting it."""
