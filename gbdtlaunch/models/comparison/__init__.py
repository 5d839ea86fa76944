"""`evaluate`: scores one model, or two on the same rows, and says whether they differ."""
