"""The commands that look at runs and studies that exist."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from .. import text
from ..errors import Error
from .options import Id, Json, taking
from .output import print_json, show

if TYPE_CHECKING:
    from .. import Run, Study


def _open(name: str) -> "Run | Study":
    from .. import Run, Study

    return Study(name) if "study-" in name.rstrip("/").rpartition("/")[2] else Run(name)


@taking()
def runs(as_json: Json = False) -> None:
    """List this workspace's runs and studies."""
    from ..runs.run import all_runs
    from ..storage import workspace

    table = [["Run", "State", "Backend", "Instances", "Factor", "Score", "Time", "Cost"]]
    documents: list[dict[str, Any]] = []
    for run in all_runs():
        record = run._record
        try:
            documents.append(found := run.to_dict())
        except Error as error:  # one account out of reach should not hide the other runs
            documents.append({"run": run.id, "state": None, "error": error.to_dict()})
            state, results = "unknown", [text.UNKNOWN] * 3
        else:
            loss = f"{record.loss} {text.score(found['metrics'].get(record.loss))}"
            state = found["state"]
            results = [
                loss,
                text.seconds(found["seconds"]["total"]),
                text.dollars(found["cost_usd"]),
            ]
        setting = [record.cluster.backend, record.instances_in_words, str(record.cluster.factor)]
        table.append([run.id, state, *setting, *results])
    studies = sorted(path.parent.name for path in workspace.home().glob("studies/*/study.json"))
    if as_json:
        print_json({"runs": documents, "studies": studies})
    else:
        print(text.columns(table) if documents else f"There are no runs in {workspace.home()}.")
        print(*(["", "Studies", *studies] if studies else []), sep="\n", end="\n" * bool(studies))


@taking()
def status(name: Id, as_json: Json = False) -> None:
    """Show where a run or a study stands, and collect what has ended."""
    from .. import Run
    from ..console import announce

    found = _open(name)
    if isinstance(found, Run):
        announce(found._status().notices)
    show(found, as_json)


@taking()
def logs(
    name: Id,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
    as_json: Json = False,
) -> None:
    """Print what a run's instances have logged, each line behind its rank."""
    from .. import Run
    from ..runs.status import ENDED

    run, printed = Run(name), 0
    while True:
        last_look = not follow or run.state in ENDED
        lines = run._follower.logs()
        if not as_json:
            print(*lines[printed:], sep="\n", end="\n" * (len(lines) > printed), flush=True)
        printed = len(lines)
        if last_look:
            break
        run._pause()
    if as_json:
        print_json({"run": run.id, "lines": lines})


@taking()
def stop(name: Id, as_json: Json = False) -> None:
    """End a run, or all the runs of a study."""
    found = _open(name)
    found.stop()
    show(found, as_json)


@taking()
def report(name: Id, as_json: Json = False) -> None:
    """Write a study's report again, with all that has ended or arrived since."""
    from .. import Study

    study = Study(name)
    study._write_report()
    show(study, as_json)
