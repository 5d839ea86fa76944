"""Infer the one task of several labels, and each label's own classes."""

from collections.abc import Sequence
from dataclasses import replace

from ....common.errors import Refused
from ....common.text import count, listed
from ....config.spec import DataSpec
from ..preparing import Prepared
from .target import Class, Target, find_target


def find_targets(prepared: Prepared, spec: DataSpec) -> Target:
    """`find_target` for any number of labels. Each is read as it would be if it were alone."""
    names, views = prepared.fitted.schema.labels, prepared.by_target()
    specs = _spec_of_each(spec, len(names))
    each = [find_target(*pair) for pair in zip(views, specs, strict=True)]
    if len(each) == 1:
        return each[0]
    if {target.task for target in each} not in ({"binary"}, {"regression"}):
        raise _no_common_task(names, each, are_numbers=not prepared.fitted.text_labels)
    notices = (
        notice if all(notice in other.notices for other in each) else f"{name}: {notice}"
        for name, target in zip(names, each, strict=True)
        for notice in target.notices
    )
    return Target(each[0].task, list(dict.fromkeys(notices)), several=each)


def _spec_of_each(spec: DataSpec, targets: int) -> list[DataSpec]:
    """The options as each label would have them alone."""
    earlier = [each for each in spec.earlier_classes or () if isinstance(each, list | tuple)]
    specs = []
    for number, positive in enumerate(_positive_classes(spec.positive, targets)):
        changes: dict[str, object] = {"positive": positive}
        if len(earlier) == targets:
            changes["earlier_classes"] = tuple(earlier[number])
        if spec.template and (classes := spec.template.schema.target_classes):
            changes["template"] = replace(spec.template, classes=classes[number])
        specs.append(spec.model_copy(update=changes))
    return specs


def _positive_classes(given: Class | Sequence[Class] | None, targets: int) -> list[Class | None]:
    """`--positive` names one class for all the labels, or one for each."""
    if isinstance(given, str) and targets > 1:
        given = given.split(",")
    named: list[Class | None]
    named = [given] if isinstance(given, str | int | float | None) else list(given)
    if len(named) not in (1, targets):
        cause = f"{len(named)} classes are named for {count(targets, 'label')}"
        raise Refused(cause, "--positive", "Name one for all the labels, or one for each.")
    return named * (targets // len(named))


def _no_common_task(names: Sequence[str], each: Sequence[Target], are_numbers: bool) -> Refused:
    kinds = {
        "binary": "two classes",
        "multiclass": "more than two classes",
        "regression": "amounts",
    }
    found = {
        kind: [name for name, target in zip(names, each, strict=True) if target.task == task]
        for task, kind in kinds.items()
    }
    seen = "; ".join(f"{kind} in {listed(its)}" for kind, its in found.items() if its)
    cause = f"several labels must all be amounts, or all have two classes, and there are {seen}"
    remedy = "Train a model for each kind, and for each label of more than two classes."
    if are_numbers:
        remedy += " Or add --task regression, to predict them all as amounts."
    return Refused(cause, "--label", remedy)
