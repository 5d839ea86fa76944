"""Refuses what cannot work with a user's loss or metric, and tries them on a sample."""

import ast
import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ....common.errors import Problem, Refused, refuse
from ....common.text import listed
from ....config.options import flag
from ....data.datasets.dataset import Dataset
from ....runtime import functions as shipped
from ....runtime.functions.source import Functions
from ....runtime.job import is_maximised
from ....runtime.objectives.objective import objective_of
from ....store import workspace

_SAMPLE_ROWS = 500
_SIGNATURES = {
    "objective_function": "f(margin, label) -> (gradient, hessian)",
    "metric_function": "f(prediction, label, weight) -> float",
}


def function_problems(functions: Functions, params: dict[str, Any]) -> Iterator[Problem]:
    """Conflicts with the hyperparameters. Those may still lack the objective and its metrics."""
    objective = objective_of(params) if "objective" in params else None
    if objective and objective.has_bounds:
        for option in functions.by_option:
            cause = "a function gets one label for a row, and a censored one has two bounds"
            yield Problem(cause, flag(option), "Leave it out.")
    if functions.objective:
        if objective and (objective.compares_rows or objective.refits_leaves):
            does = "compares rows" if objective.compares_rows else "sets the leaves itself"
            cause = f"{objective.name} {does}, so a function cannot replace its loss"
            remedy = "Use an objective of regression or classes, which gives only the link."
            yield Problem(cause, "--objective-function", remedy)
        elif objective and len(objective.levels(params)) > 1:
            cause = f"a function gives one gradient for a row, and each {objective.loss} needs one"
            yield Problem(cause, "--objective-function", "Leave out the function or the objective.")
        if params.get("booster") == "dart":  # XGBoost would draw them before it seeds the round
            cause = "with --objective-function, the trees that dart drops could not be repeated"
            yield Problem(cause, "-p booster=dart", "Use booster=gbtree.")
        if (weight := params.get("scale_pos_weight", 1)) != 1:
            cause = "scale_pos_weight is part of the loss that --objective-function replaces"
            remedy = "Apply it in the function, or use --weight."
            yield Problem(cause, f"-p scale_pos_weight={weight}", remedy)
    if not functions.metric:
        if functions.maximize:
            cause = "--maximize requires --metric-function"
            yield Problem(cause, "--maximize", "Leave it out: XGBoost's metrics need no direction.")
        return
    name, place = functions.metric.name, "--metric-function"
    if objective and objective.task == "ranking":
        cause = "a metric function gets no groups, so it cannot score a ranking"
        yield Problem(cause, place, "Use -p eval_metric.")
    if name in params.get("eval_metric", []):
        cause = f"the run reports a metric named {name} already"
        yield Problem(cause, place, "Rename the function, or choose another -p eval_metric.")
    elif is_maximised(name) and not functions.maximize:
        cause = f"a lower value of your {name} would count as better, unlike XGBoost's {name}"
        yield Problem(cause, place, "Add --maximize, or rename the function.")


def image_problems(
    functions: Functions, python: tuple[int, int], installed: tuple[str, ...]
) -> Iterator[Problem]:
    """What keeps the source from running in an image with this Python and these packages."""
    for option, function in functions.by_option.items():
        try:
            trees = [ast.parse(each.text, feature_version=python) for each in function.excerpts]
        except SyntaxError as error:
            cause = f"the image may have Python {python[0]}.{python[1]}: {error.msg}"
            yield Problem(cause, flag(option), "Write it without that syntax.")
            continue
        imported = {name.partition(".")[0] for tree in trees for name in _imports(tree)}
        if lacking := sorted(imported.difference(installed, sys.stdlib_module_names)):
            cause = (
                f"the source of {function.name} imports {listed(lacking)}, which the image lacks"
            )
            remedy = f"Import only {', '.join(installed)} and the standard library."
            yield Problem(cause, flag(option), remedy)


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


def check_on_data(
    functions: Functions,
    params: dict[str, Any],
    dataset: Dataset,
    is_validated: bool,
    divides_rows: bool,
) -> None:
    """Call the functions in a process of their own, which can import only what a worker can."""
    if not functions:
        return
    if functions.metric and not is_validated:
        cause = "a metric function scores the validation rows, and the Dataset has none"
        remedy = "Shard the table with --validation 0.2, or with a validation file."
        raise Refused(cause, "--metric-function", remedy)
    request = {
        "functions": asdict(functions),
        "params": params,
        "labels": _sampled_labels(dataset),
        "divides_rows": divides_rows,
    }
    with workspace.temporary() as folder:
        asked, result = folder / "request.json", folder / "result.json"
        asked.write_text(json.dumps(request))
        process = subprocess.run(
            [sys.executable, "-P", "-m", f"{shipped.__name__}.check", asked, result],
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if not result.exists():
            said = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            cause = f"trying it ended the process ({said or f'exit status {process.returncode}'})"
            raise Refused(cause, flag(next(iter(functions.by_option))), "Correct the function.")
        refuse([_problem(**fault) for fault in json.loads(result.read_bytes())])


def _problem(option: str, cause: str, frames: str) -> Problem:
    traceback = f"\nTraceback (most recent call last):\n{frames.rstrip()}" if frames else ""
    remedy = f"Correct the function, which is called on numpy arrays as {_SIGNATURES[option]}."
    if "ModuleNotFoundError" in cause:
        remedy = "Only its own source is sent: install that module, or move its code into the file."
    return Problem(cause + traceback, flag(option), remedy)


def _sampled_labels(dataset: Dataset) -> list[Any]:
    """Labels of rows that count. Every class is among them, as a metric may require that."""
    from ....data.datasets.shards.sampling import sample_lines  # loads numpy and Arrow

    manifest = dataset.manifest
    lines = sample_lines(dataset.storage, manifest.train, _SAMPLE_ROWS)
    rows = dataset.shard_format.parse(b"".join(lines))
    labels = rows.labels[rows.weight_or_ones > 0].tolist()
    codes = range(len(manifest.labels[0].classes or []))
    labels += [[code] * len(manifest.labels) for code in codes]
    labels = labels or [[each.high for each in manifest.labels]]
    return labels if manifest.targets else [label for [label] in labels]
