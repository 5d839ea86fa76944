"""Print results on standard output, and ask questions on standard error."""

import json
import sys
from typing import TYPE_CHECKING, Any, Protocol

import typer

from ..common.errors import Refused
from ..common.text import printable, worst_case

if TYPE_CHECKING:
    from ..api.arguments import Planned


class Result(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


def echo(*lines: object, err: bool = False) -> None:
    """Print lines with their control codes escaped, as they may hold a user's text."""
    print(
        *(printable(str(line)) for line in lines),
        sep="\n",
        file=sys.stderr if err else sys.stdout,
        flush=True,
    )


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2))


def show(result: Result, as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        echo(result)


def show_dry_run(plan: "Planned[Any]", as_json: bool) -> None:
    if not as_json:  # the plan comes last, so that it stays on the screen
        for name, request in plan.requests.items():
            print(f"Request of {name}:")
            print_json(request)
            print()
    show(plan, as_json)


def confirm_launch(plan: "Planned[Any]", yes: bool) -> None:
    if plan.billed:
        echo(plan, err=True)
        confirm(f"This launch costs money: {worst_case(plan.max_cost_usd)}.", "Launch?", yes)


def confirm(stake: str, question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise Refused(f"{stake} There is no terminal to ask on.", "--yes", "Add --yes to go ahead.")
    try:
        agreed = typer.confirm(f"{stake} {question}", err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        raise Refused("the answer was no, and nothing was done", "--yes", "Answer y to go ahead.")
