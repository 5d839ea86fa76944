"""A faster start for the CLI and the workers. The SDK must not use it in its caller's process."""

import sys


def skip_scikit_learn() -> None:
    """Keep XGBoost from importing scikit-learn, which would triple its import time."""
    sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]
