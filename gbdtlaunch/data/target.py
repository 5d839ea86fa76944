"""From what the labels are to what is to be learned: the task and its classes."""

import re
from dataclasses import dataclass

from ..config.spec import Task
from ..errors import Problem, Refused, refuse
from .checking import MAX_FAULTS
from .layout import Layout
from .survey import MAX_CLASSES, LabelTally, Survey

_MAX_GUESSED_CLASSES = 20
_SHOWN_CLASSES = 8
_ID_NAME = re.compile(r"(?i:|unnamed: 0|index|idx|row_?(num|number)?|(.*[ _.-])?id)|.*[a-z]I[dD]")


@dataclass(frozen=True)
class Target:
    task: Task
    classes: list[int | float] | None  # the original labels, in code order
    notices: list[str]


def find_target(table: Survey, task: Task | None) -> Target:
    layout, labels = table.layout, table.labels
    place = f"{layout.source.name}, {layout.column(layout.label)}"
    notices = []
    if layout.label_guessed:
        if _looks_like_an_id(layout, labels):
            cause = "the first column would be the label, but it looks like a row number or an id"
            raise Refused(cause, place, "Name the label with --label (0 if it is this column).")
        name = f" ({layout.label_name!r})" if layout.names else ""
        notices.append(f"The label is the first column{name}; --label picks another.")

    if ids := [name for name in layout.feature_names if _ID_NAME.fullmatch(name)]:
        notices.append(f"Feature {ids[0]!r} looks like an id or row number, which can leak labels.")

    distinct = len(labels.counts)
    if distinct == 1 and task != "regression":
        cause = f"every label is {_tidy(labels.low)}, so there is nothing to learn"
        raise Refused(cause, place, "Pick another column with --label.")
    if task is None:
        task, why = _guess_task(labels)
        notices.append(f"The task is {task}, as the label has {why}; --task sets another.")
    if task == "regression":
        return Target(task, None, notices)

    if distinct > (most := 2 if task == "binary" else MAX_CLASSES):
        found = distinct if distinct <= MAX_CLASSES else f"more than {MAX_CLASSES:,}"
        cause = f"the label has {found} distinct values, and a {task} task takes at most {most:,}"
        raise Refused(cause, place, "Check --label, or choose another task or objective.")
    if max(-labels.low, labels.high) >= 2**53:
        cause = "class labels of 16 digits or more cannot all be told apart"
        raise Refused(cause, place, "Number the classes with smaller values.")
    classes = [_tidy(value) for value in sorted(labels.counts)]
    if task == "binary":
        notices.append(f"The positive class is {classes[1]}; the negative one is {classes[0]}.")
    elif not is_numbered(classes):
        notices.append(f"Classes {describe_classes(classes)} are numbered 0 to {distinct - 1}.")
    return Target(task, classes, notices)


def check_validation_classes(validation: Survey, target: Target) -> None:
    if target.classes is None:
        return
    layout, known = validation.layout, set(target.classes)
    strangers = sorted(
        (line, value) for value, line in validation.labels.first_lines.items() if value not in known
    )
    refuse(
        [
            Problem(
                f"class {_tidy(value)} is not in the training data",
                layout.place(line, layout.label),
                "Add rows of the class to the training file, or remove them from validation.",
            )
            for line, value in strangers[:MAX_FAULTS]
        ]
    )


def is_numbered(classes: list[int | float]) -> bool:
    return classes == list(range(len(classes)))


def describe_classes(classes: list[int | float]) -> str:
    shown: list[object] = list(classes)
    if len(classes) > _SHOWN_CLASSES:
        shown = [*classes[: _SHOWN_CLASSES // 2], "...", classes[-1]]
    return ", ".join(map(str, shown))


def _guess_task(labels: LabelTally) -> tuple[Task, str]:
    distinct = len(labels.counts)
    if distinct == 2:
        return "binary", "two values"
    if not labels.integers:
        return "regression", "fractions"
    if distinct <= _MAX_GUESSED_CLASSES:
        return "multiclass", f"{distinct} distinct integers"
    return "regression", f"more than {_MAX_GUESSED_CLASSES} distinct integers"


def _looks_like_an_id(layout: Layout, labels: LabelTally) -> bool:
    if layout.names and _ID_NAME.fullmatch(layout.names[0]):
        return True
    if not (labels.integers and labels.rising):
        return False
    counts_up_by_one = labels.high - labels.low == labels.rows - 1
    return labels.rows > (2 if counts_up_by_one else _MAX_GUESSED_CLASSES)


def _tidy(label: float) -> int | float:
    return int(label) if label.is_integer() else float(label)
