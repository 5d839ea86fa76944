"""What the sides of the quality benchmark and its scoring must agree on."""

CLASSIFICATION = ("binary", "multiclass")
QUANTILE = 0.9
