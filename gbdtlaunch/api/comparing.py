"""What differs between two runs, studies or config files."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from ..common import text
from ..common.aws import Account
from ..common.errors import Error
from ..config.hyperparameters import read_params
from ..config.layers import flattened
from ..config.options import gather, spec_of
from ..data.datasets.dataset import Dataset
from ..data.datasets.lineage.same_rows import have_same_rows
from ..data.sources.files import Channel
from ..runs.run import Run
from ..runtime.model_file.decision import changes_with_calibration
from ..store.layout import CONFIG
from ..store.run_store import RunStore
from ..studies.search.search import Search
from ..studies.sweep.study import Study
from .opening import open_run_or_study

Subject = Run | Study | Search | str | os.PathLike[str]


def find(subject: Subject, store: RunStore) -> Run | Study | Search | Path:
    """Open a run or a study. A config file is returned as its path."""
    if isinstance(subject, Run | Study | Search):
        return subject
    path = Path(subject)
    if path.is_file() or path.suffix in (".yaml", ".yml"):
        return path
    return open_run_or_study(subject, store)


def config_of(found: Run | Study | Search | Path) -> Path:
    if isinstance(found, Run) and found.record.study:
        found.status()  # so that the end-of-run hook has stored the best trial's config
    return found if isinstance(found, Path) else found.files.local_file(CONFIG)


class Difference:
    """`settings` and `results` map each key that differs to its two values.

    Scores that may be of different rows are left out, and `notices` says so.
    """

    def __init__(self, a: Subject, b: Subject, store: RunStore) -> None:
        pair = [find(a, store), find(b, store)]
        self._names = [str(each) if isinstance(each, Path) else each.id for each in pair]
        settings, outcomes = list(map(_settings, pair)), list(map(_outcome, pair))
        results = [each.results for each in outcomes]
        if not all("dataset" in each for each in settings):  # only a saved config has these
            settings = [
                {k: v for k, v in each.items() if not k.startswith(_PROVENANCE_KEYS)}
                for each in settings
            ]
        self.settings = _differing(*settings)
        self.results = _differing(*results) if all(results) else {}
        self.notices = []
        is_same = {each: _have_same_rows(outcomes, each) for each in _CHANNELS}
        if apart := [key for key in self.results if not all(map(is_same.get, _channels_of(key)))]:
            self.results = {key: both for key, both in self.results.items() if key not in apart}
            self.notices.append(
                f"Left out, as they are not known to be of the same rows: {text.listed(apart)}. "
                "Compare the models with `gbdtlaunch evaluate A DATA --against B`."
            )
        scores = [key for key in self.results if _channels_of(key)]
        before = {
            "calibration": [k for k in scores if any(e.is_before_calibration(k) for e in outcomes)],
            "the refit": scores if any(each.is_refitted for each in outcomes) else [],
        }
        self.notices += [
            f"From before {step}, and so not the models' own: {text.listed(early)}. "
            "Compare the models with `gbdtlaunch evaluate A DATA --against B`."
            for step, early in before.items()
            if early
        ]

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch diff --json` prints."""
        parts = {"settings": self.settings, "results": self.results}
        listed = {
            name: [{"key": key, "a": a, "b": b} for key, (a, b) in part.items()]
            for name, part in parts.items()
        }
        return {"a": self._names[0], "b": self._names[1], **listed, "notices": self.notices}

    def __str__(self) -> str:
        rows = [["Settings", *self._names, ""]]
        rows += [[key, _shown(key, a), _shown(key, b), ""] for key, (a, b) in self.settings.items()]
        if not self.settings:
            rows.append(["(the same)", "", "", ""])
        if self.results:
            rows += [["", "", "", ""], ["Results", "", "", ""]]
        for key, (a, b) in self.results.items():
            change = f"{b / a - 1:+.1%}" if a and {type(a), type(b)} <= {int, float} else ""
            rows.append([key, _shown(key, a, measured=True), _shown(key, b, measured=True), change])
        return "\n\n".join([text.columns(rows), *self.notices])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"


_CHANNELS: tuple[Channel, ...] = ("train", "validation")
_PROVENANCE_KEYS = ("dataset", "versions.", "machine")


def _settings(found: Run | Study | Search | Path) -> dict[str, Any]:
    """All settings, defaults included. A saved Dataset appears as the options that made it."""
    spec = spec_of(gather({"config": config_of(found)}, {}, tune=isinstance(found, Search)))
    sections = spec.model_dump(mode="json", by_alias=True, exclude={"version", "provenance"})
    sections["model"]["params"] = read_params(spec.model.params)
    if saved := spec.provenance:
        sections["data"] |= saved.recipe
        sections |= {"dataset": saved.dataset, "versions": saved.versions, "machine": saved.machine}
    if isinstance(source := sections["data"]["source"], list) and len(source) == 1:
        sections["data"]["source"] = source[0]
    return dict(flattened(sections))


@dataclass(frozen=True)
class _Outcome:
    """What came of a run or a study. A config file's is empty."""

    record: Any = None
    results: dict[str, Any] = field(default_factory=dict)
    is_refitted: bool = False
    is_before_calibration: Callable[[str], bool] = lambda key: False  # of a score in `results`


def _outcome(found: Run | Study | Search | Path) -> _Outcome:
    if isinstance(found, Path):
        return _Outcome()
    if isinstance(found, Study):
        return _outcome_of_sweep(found)
    return _outcome_of_run(found.run if isinstance(found, Search) else found)


def _outcome_of_sweep(study: Study) -> _Outcome:
    points = study.points()
    results = {"recommendation": study.recommendation["instances"]} | {
        f"{p.variant} factor {p.factor} on {p.instances}".strip(): {
            "seconds": p.total_seconds,
            "loss": p.loss,
        }
        for p in points
    }
    is_refitted = any(p.scoring.is_refitted for p in points)
    is_calibrated = any(p.scoring.caveat and not p.scoring.is_refitted for p in points)
    return _Outcome(study.record, dict(flattened(results)), is_refitted, lambda _: is_calibrated)


def _outcome_of_run(run: Run) -> _Outcome:
    fields = asdict(status := run.status())
    results = {
        key: fields[key]
        for key in ("state", "rounds", "best_round", "metrics", "seconds", "cost_usd")
    }
    if refit := status.refit:
        results["refit"] = {"rows": refit.rows, "rounds": refit.rounds}
    for figure in ("peak_memory_bytes", "sent_bytes"):
        results[figure] = status.worst(figure)
    is_calibrated = bool(status.decision and status.decision.calibration)
    return _Outcome(
        run.record,
        dict(flattened(results)),
        bool(refit),
        lambda key: is_calibrated and changes_with_calibration(key),
    )


def _channels_of(key: str) -> Sequence[Channel]:
    """The rows that a result is a score of. A study's loss may be of either channel."""
    if key.endswith(".loss"):
        return _CHANNELS
    return [each for each in _CHANNELS if key.startswith(f"metrics.{each}-")]


def _have_same_rows(pair: Sequence[_Outcome], channel: Channel) -> bool:
    records = [each.record for each in pair if each.record]
    if len(records) < 2 or len({getattr(each, "fold_ids", ()) for each in records}) > 1:
        return False
    if len({getattr(each, "dataset_id", each.dataset) for each in records}) == 1:
        return True
    try:
        a, b = (Dataset.at(each.dataset, _account_of(each)).manifest for each in records)
    except (Error, OSError):
        return False
    return have_same_rows(a, b, channel)


def _account_of(record: Any) -> Account:
    cluster = getattr(record, "cluster", None)  # a study's record has none
    return Account(cluster.profile, cluster.region) if cluster else Account()


def _differing(a: dict[str, Any], b: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    return {key: (a.get(key), b.get(key)) for key in a | b if a.get(key) != b.get(key)}


def _shown(key: str, value: Any, measured: bool = False) -> str:
    if value is None:
        return text.UNKNOWN
    if measured and "seconds" in key:
        return text.seconds(value)
    if measured and key.endswith("bytes"):
        return text.size(value)
    return text.score(value) if measured and isinstance(value, float) else str(value)
