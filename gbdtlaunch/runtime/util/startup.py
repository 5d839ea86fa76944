"""What a process of our own does before it imports XGBoost. The SDK leaves its caller's alone."""

import sys


def skip_scikit_learn() -> None:
    """XGBoost imports it wherever it is installed, and then takes three times as long to load."""
    sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]
