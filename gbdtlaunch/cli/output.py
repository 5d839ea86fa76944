"""Results, on standard output."""

import json
from typing import Any, Protocol


class Result(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2))


def show(result: Result, as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)
