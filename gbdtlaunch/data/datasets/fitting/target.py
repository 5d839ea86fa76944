"""Infer the task, and the classes with their codes, from the labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ....common.errors import Problem, Refused, did_you_mean, refuse
from ....config.spec import DataSpec, Task
from ...preprocess.cells import values, words
from ...preprocess.labels import MAX_CLASSES, Label, LabelTally, Occurrences, class_numbers
from ...preprocess.template import Template
from ...readers.batch import MAX_FAULTS
from ...readers.spellings import BOOLEANS, is_number, look_alikes, reads_like_an_id
from ..manifest import unnamed_positive_class
from ..preparing import Prepared
from .variants import has_separate_files

_MAX_GUESSED_CLASSES = 20
_RARE_SHARE = 0.25  # of two named classes, one with a smaller share of the rows is positive
_SHOWN_CLASSES = 8
_TOTALS = ("total", "grand total", "sum")

Class = int | float | str


@dataclass(frozen=True)
class Target:
    task: Task
    notices: list[str]
    classes: list[Class] | None = None  # the original labels, in code order
    codes: dict[Label, int] = field(default_factory=dict)  # by label, in every spelling
    positive_by_rarity: bool = False  # as in the manifest's Label
    several: Sequence["Target"] = ()  # of several labels, which then have no `classes` in common

    @property
    def each(self) -> Sequence["Target"]:
        return self.several or [self]


def find_target(prepared: Prepared, spec: DataSpec) -> Target:
    """The target of a table that has one label. `find_targets` takes any table."""
    task, positive = spec.task, spec.positive
    assert not isinstance(positive, tuple)
    if spec.template:
        return _earlier_target(prepared, spec.template, positive)
    schema, tally, table = prepared.fitted.schema, prepared.labels["train"], prepared.table
    is_text, first = prepared.fitted.label_is_text, table.source.parts[0]
    place, notices = f"{first.file.name}, {table.column(first, schema.label)}", []
    if prepared.fitted.roles.label_guessed:
        if (schema.header and reads_like_an_id(schema.label)) or (
            not is_text and _counts_up(tally)
        ):
            cause = "the first column would be the label, but it looks like a row number or an id"
            raise Refused(cause, place, "Name the label with --label (0 if it is this column).")
        name = f" ({schema.label!r})" if schema.header else ""
        notices.append(f"The label is the first column{name}; --label picks another.")

    everywhere = LabelTally()
    for each in prepared.labels.values():
        everywhere.merge(each)
    names = _class_names(
        everywhere.labels or tally.labels or {}, has_separate_files(prepared.table)
    )
    weighted = _labels_to_learn(prepared)
    found = _in_order({names.get(label, label) for label in weighted.labels or {}})
    distinct = len(found) if weighted.labels is not None else MAX_CLASSES + 1
    if schema.label_upper is not None:
        task = "regression"
    if (task == "ranking") != (schema.group is not None) and task:
        raise Refused("ranking and --group require each other", "--task", "Give both, or neither.")
    if distinct == 1 and task != "regression":
        cause = f"every label is {_original(found[0])!r}, so there is nothing to learn"
        raise Refused(cause, place, "Pick another column with --label.")
    if task is None and schema.group is not None:
        task = "ranking"
    elif task is None:
        is_declared = schema.label in prepared.fitted.roles.declared
        task, why = _guess_task(weighted, distinct, is_text, is_declared)
        notices.append(f"The task is {task}, as the label has {why}; --task sets another.")
    if positive is not None and task != "binary":
        raise Refused(f"the task is {task}", "--positive", "Use it only with two classes.")
    _check_offset(prepared, task)
    if task in ("regression", "ranking"):
        if is_text:
            raise Refused(f"{task} needs a label of numbers", place, "Check --label and --task.")
        return Target(task, notices)

    distinct = distinct if tally.labels is not None else MAX_CLASSES + 1  # each needs a code
    if distinct > (most := 2 if task == "binary" else MAX_CLASSES):
        many = distinct if distinct <= MAX_CLASSES else f"more than {MAX_CLASSES:,}"
        cause = f"the label has {many} distinct values, and a {task} task takes at most {most:,}"
        raise Refused(cause, place, "Check --label, or choose another task or objective.")
    if not is_text and max(-tally.low, tally.high) >= 2**53:
        cause = "class labels of 16 digits or more cannot all be told apart"
        raise Refused(cause, place, "Name the label in --categorical, to read it as text.")
    is_reversed = task == "binary" and _first_is_positive(found, names, prepared, spec)
    if is_reversed:
        found.reverse()
    by_rarity = is_reversed and positive is None
    if by_rarity and schema.offset is not None:
        refuse([unnamed_positive_class("--offset", found)])
    numbers = {name: code for code, name in enumerate(found)}
    codes = {label: numbers[name] for label, name in names.items() if name in numbers}
    unlearned = [label for label in _weightless_labels(prepared) if label not in codes]
    codes |= dict.fromkeys(unlearned, 0)  # workers drop these rows, so any class will do
    _check_validation_classes(prepared, codes)
    classes = list(map(_original, found))
    notices += _class_notices(task, classes, names, tally)
    if unlearned:
        shown = describe_classes(list(map(_original, unlearned)))
        notices.append(f"Only rows of weight 0 have the label {shown}, so it is not a class.")
    return Target(task, notices, classes, codes, by_rarity)


def _check_offset(prepared: Prepared, task: Task) -> None:
    if prepared.fitted.schema.offset is not None and task == "multiclass":
        cause = "the task is multiclass, and an offset that all classes share cancels out"
        raise Refused(cause, "--offset", "Leave it out, or for counts use --task regression.")


def _weightless_labels(prepared: Prepared) -> list[Label]:
    """The labels that only rows of weight 0 have."""
    weighted = prepared.weighted_labels.values()
    every = dict.fromkeys(label for each in prepared.labels.values() for label in each.labels or {})
    return [n for n in every if all(w.labels is not None and n not in w.labels for w in weighted)]


def _labels_to_learn(prepared: Prepared) -> LabelTally:
    """Training's labels, without those that only rows of weight 0 have in either channel."""
    weighted = prepared.weighted_labels["train"]
    validated = prepared.weighted_labels.get("validation", LabelTally()).labels or {}
    if weighted.labels is None:
        return weighted
    every = prepared.labels["train"].labels or {}
    shared = {label: each for label, each in every.items() if label in validated}
    return replace(weighted, labels=shared | weighted.labels)


def _first_is_positive(
    found: list[Label], names: Mapping[Label, Label], prepared: Prepared, spec: DataSpec
) -> bool:
    """Whether the positive class is the first of the two that are `found` in sorted order."""
    if isinstance(spec.positive, Class):
        return _position(list(map(_original, found)), spec.positive) == 0
    texts = [label for label in found if isinstance(label, str)]
    if not texts or spec.earlier_classes == ():
        return False
    if len(earlier := spec.earlier_classes or ()) == 2:
        codes = class_numbers(texts, list(map(str, earlier)))
        if 1 in codes or 0 in codes:
            return codes[0] == 1 or codes[1] == 0
    if all(map(is_number, texts)) or _are_truth_values(texts):
        return False
    tally = prepared.weighted_labels["train"]
    rows = sum(each.rows for name, each in (tally.labels or {}).items() if names[name] == found[0])
    return rows < _RARE_SHARE * tally.rows


def _earlier_target(prepared: Prepared, template: Template, positive: Class | None) -> Target:
    """The template's task and classes. They keep their codes, even if this table lacks some."""
    if positive is not None and (
        template.task != "binary" or _position(template.classes or [], positive) == 0
    ):
        raise template.conflict("its classes are already numbered", "positive")
    if prepared.fitted.schema.group is not None and template.task != "ranking":
        raise template.conflict(f"its task is {template.task}", "group")
    _check_offset(prepared, template.task)
    if (classes := template.classes) is None:
        return Target(template.task, [])
    label, everywhere = prepared.fitted.schema.label, LabelTally()
    for each in prepared.labels.values():
        everywhere.merge(each)
    remedy = (
        f"A model cannot gain a class. Leave those rows out, or train without {template.place}."
    )
    if (labels := everywhere.labels) is None:
        raise Refused(f"it has far more classes than {len(classes)}", f"column {label!r}", remedy)
    numbers = dict(zip(labels, class_numbers(list(labels), classes), strict=True))
    codes = {name: code for name, code in numbers.items() if code is not None}
    codes = dict.fromkeys(_weightless_labels(prepared), 0) | codes  # workers drop these rows
    strangers = sorted((each.first, name) for name, each in labels.items() if name not in codes)
    refuse(
        [
            Problem(
                f"class {_original(name)!r} is new, and not among {describe_classes(classes)}",
                prepared.table.place(key, label),
                remedy,
            )
            for key, name in strangers[:MAX_FAULTS]
        ]
    )
    trained = {codes[name] for name in prepared.weighted_labels["train"].labels or ()}
    absent = [name for code, name in enumerate(classes) if code not in trained]
    notices = [f"No training row is of class {describe_classes(absent)}."] if absent else []
    return Target(template.task, notices, classes, codes)


def _class_names(labels: Mapping[Label, Occurrences], has_several: bool) -> dict[Label, Label]:
    """The class of each spelling, named by the first one met.

    Spellings are one class if they are the same truth value in a label of nothing else, or if
    they differ only in case or as numbers, and no file has both.
    """
    is_boolean = _are_truth_values([label for label in labels if isinstance(label, str)])
    alike: dict[object, list[Label]] = {}
    for label in sorted(labels, key=lambda label: labels[label].first):
        key: object = label
        if isinstance(label, str):
            key = (
                label.casefold()
                if label.lower() in BOOLEANS and not is_boolean
                else words.meaning(label.casefold())
            )
        alike.setdefault(key, []).append(label)
    names: dict[Label, Label] = {}
    for spellings in alike.values():
        files = [file for label in spellings for file in labels[label].files]
        is_one_class = is_boolean or (has_several and len(files) == len(set(files)))
        names |= {label: spellings[0] if is_one_class else label for label in spellings}
    return names


def _are_truth_values(labels: Sequence[str]) -> bool:
    lower = {label.lower() for label in labels}
    mixes_letters = lower & {"t", "f"} and lower & {"y", "n"}  # F and N are not one answer
    return bool(lower & BOOLEANS.keys()) and not mixes_letters and all(map(_is_boolean, lower))


def _is_boolean(word: str) -> bool:
    return word.lower() in BOOLEANS or bool(re.match(values.BIT, word))


def _in_order(labels: set[Label]) -> list[Label]:
    """Sort labels into code order. False comes before true, however they are spelled."""
    texts = [label for label in labels if isinstance(label, str)]
    if not texts:
        return sorted(labels)
    ordered: list[Label] = [*words.in_order(texts)]
    if len(texts) == 2 and {words.meaning(text) for text in texts} == {0, 1}:
        ordered.sort(key=lambda label: words.meaning(str(label)) == 1)
    return ordered


def _class_notices(
    task: Task, classes: list[Class], names: Mapping[Label, Label], tally: LabelTally
) -> list[str]:
    said = []
    if task == "binary":
        said.append(f"The positive class is {classes[1]!r}; the negative one is {classes[0]!r}.")
    elif classes != list(range(len(classes))):
        said.append(f"Classes {describe_classes(classes)} are numbered 0 to {len(classes) - 1}.")
    if merged := [f"{label!r} as {name!r}" for label, name in names.items() if label != name]:
        said.append(
            f"Labels are spelled in several ways, and read: {', '.join(merged[:_SHOWN_CLASSES])}."
        )
    for label, occurrences in (tally.labels or {}).items():
        if occurrences.rows == 1 and str(label).lower().rstrip("s:") in _TOTALS:
            said.append(f"Class {label!r} has one row. If that sums the others, delete it.")
    if pair := look_alikes(map(str, classes)):
        said.append("Classes {!r} and {!r} look alike, and are kept apart.".format(*pair))
    return said


def _position(classes: list[Class], wanted: Class) -> int:
    if wanted in classes:
        return classes.index(wanted)
    meanings = [words.meaning(str(each).lower()) for each in classes]
    if (meaning := words.meaning(str(wanted).lower())) in meanings:
        return meanings.index(meaning)
    remedy = did_you_mean(str(wanted), map(str, classes), f"Use {describe_classes(classes)}.")
    raise Refused(f"there is no class {wanted!r}", "--positive", remedy)


def _check_validation_classes(prepared: Prepared, codes: Mapping[Label, int]) -> None:
    labels = prepared.labels.get("validation", LabelTally()).labels
    remedy = "Add rows of the class to the training file, or remove them from validation."
    if labels is None:
        raise Refused(
            "the label has classes that are not in the training data", "--validation", remedy
        )
    strangers = sorted((each.first, label) for label, each in labels.items() if label not in codes)
    refuse(
        [
            Problem(
                f"class {_original(label)!r} is not in the training data",
                prepared.table.place(key, prepared.fitted.schema.label),
                remedy,
            )
            for key, label in strangers[:MAX_FAULTS]
        ]
    )


def describe_classes(classes: Sequence[Class]) -> str:
    shown = list(map(repr, classes))
    if len(classes) > _SHOWN_CLASSES:
        shown = [*shown[: _SHOWN_CLASSES // 2], "...", shown[-1]]
    return ", ".join(shown)


def _guess_task(
    labels: LabelTally, distinct: int, is_text: bool, is_declared: bool
) -> tuple[Task, str]:
    if distinct == 2:
        return "binary", "two values"
    if is_text or is_declared:
        return "multiclass", "text" if is_text else "categories"
    if not labels.integers:
        return "regression", "fractions"
    if distinct <= _MAX_GUESSED_CLASSES:
        return "multiclass", f"{distinct} distinct integers"
    return "regression", f"more than {_MAX_GUESSED_CLASSES} distinct integers"


def _counts_up(labels: LabelTally) -> bool:
    by_one = labels.high - labels.low == labels.rows - 1
    return (
        labels.integers and labels.rising and labels.rows > (2 if by_one else _MAX_GUESSED_CLASSES)
    )


def _original(label: Label) -> Class:
    return int(label) if isinstance(label, float) and label.is_integer() else label
