"""From a plan to its printed result and exit status, for every command that launches."""

from typing import TYPE_CHECKING, Any

import typer

from .output import confirm_launch, echo, show, show_dry_run

if TYPE_CHECKING:
    from .. import Search, Study
    from ..api.arguments import Planned
    from ..api.once.launch import Approve
    from ..runs.job import Job


def launch(
    planned: "Planned[Any]",
    *,
    as_json: bool,
    yes: bool,
    dry_run: bool = False,
    detach: bool = False,
) -> Any:
    """Returns what was launched, or None for a dry run."""
    from .. import RunFailed, Search

    if dry_run:
        show_dry_run(planned, as_json)
        return None
    confirm_launch(planned, yes)
    try:
        result = planned.launch(yes=True, detach=detach)
    except RunFailed as failure:
        show(Search.of(failure.run) if failure.run.record.study else failure.run, as_json)
        echo(f"error: {failure}", err=True)
        raise typer.Exit(1) from None
    show_result(result, as_json)
    return result


def show_result(result: "Job[Any] | Study | Search", as_json: bool) -> None:
    show(result, as_json)
    if result.state == "incomplete":
        raise typer.Exit(1)


def asking(yes: bool) -> "Approve":
    """Ask about a job that `launch` is not shown: one that shards first, or a named one."""

    def approve(plan: "Planned[Any]") -> bool:
        confirm_launch(plan, yes)
        return True

    return approve


def job_switches(*, dry_run: bool, detach: bool) -> list[str]:
    """The names of the switches that were given, of those that only a job takes."""
    return [name for name, given in {"dry_run": dry_run, "detach": detach}.items() if given]
