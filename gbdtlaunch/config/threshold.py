"""The value of training's `--threshold`: a probability, or the rule that chooses one."""

from contextlib import suppress
from typing import Annotated

from pydantic import BeforeValidator


def _as_threshold(value: object) -> float | str:
    *rule, number = str(value).lower().replace(" ", "").split("=")
    if (rule, number) == ([], "f1"):
        return "f1"
    with suppress(ValueError):
        share = float(number)
        if not rule and 0 <= share <= 1:
            return share
        if rule in (["precision"], ["recall"]) and 0 < share <= 1:
            return f"{rule[0]}={share}"
    raise ValueError(
        "it should be a probability such as 0.2, or f1, or a target above 0 and up to 1 such as "
        "precision=0.9 or recall=0.8"
    )


Threshold = Annotated[float | str, BeforeValidator(_as_threshold)]
