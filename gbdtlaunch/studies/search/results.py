"""A search's trials as rows, and its conclusion in words."""

from collections import Counter
from dataclasses import dataclass
from statistics import stdev
from typing import Any

from ...common import text
from ...data.datasets.holdout.summary import HoldOut
from ...jobs.record import RunRecord
from ...jobs.status import Chosen, Status
from ...jobs.training.search import Trial
from ...runtime.job import is_maximised
from ...runtime.model_file.decision import caveat
from .record import SearchRecord


def _average_of(trials: list[int]) -> str:
    *others, last = trials
    return f"The average of trials {', '.join(map(str, others))} and {last}"


@dataclass(frozen=True)
class SearchResults:
    record: SearchRecord
    job: RunRecord
    status: Status
    trials: list[Trial]
    best: Trial | None

    @property
    def scored(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.value is not None]

    @property
    def average(self) -> Chosen | None:
        chosen = self.status.chosen
        return chosen if chosen and len(chosen.trials) > 1 else None

    def average_to_dict(self) -> dict[str, Any] | None:
        if not (average := self.average):
            return None
        params = {trial.number: trial.params for trial in self.trials}
        members = [
            {"trial": number, "rounds": rounds, "params": params[number]}
            for number, rounds in zip(average.trials, average.rounds, strict=True)
        ]
        return {"value": average.value, "folds": average.folds, "members": members}

    @property
    def progress(self) -> str:
        done = f"{len(self.trials)} of {text.count(self.job.trials or 0, 'trial')}"
        return (
            f"{done}, best {self._score(self.best.value, self.best.spread)}" if self.best else done
        )

    @property
    def headline(self) -> str:
        if not (best := self.best):
            return "No trial has completed"
        if average := self.average:
            score = self._score(average.value, stdev(average.folds) if average.folds else None)
            return f"{_average_of(average.trials)} is the best, with {score}{self._caveat}"
        score = f"{self._score(best.value, best.spread)} after {text.count(best.rounds, 'round')}"
        score += self._caveat and f",{self._caveat}"
        if self.job.trials == 1:
            return f"Your parameters give {score}"
        so_far = "" if self.status.state == "completed" else " so far"
        return f"Trial {best.number} is the best{so_far}, with {score}"

    @property
    def summary(self) -> str:
        states = Counter(trial.state for trial in self.trials)
        tally = ", ".join(f"{number} {state}" for state, number in sorted(states.items()))
        sentences = [f"Of {text.count(self.job.trials or 0, 'trial')}: {tally or 'none ended'}."]
        if self.job.trials == 1:
            sentences.clear()
        first = self.trials[0] if self.trials and self.trials[0].number == 0 else None
        if self.average and self.best:
            alone = (
                f"Trial {self.best.number} is the best alone, with {text.score(self.best.value)}"
            )
            sentences.append(f"{alone}; --average 1 would deliver it.")
        if beaten := self.status.chosen and self.status.chosen.beaten:
            average = f"{_average_of(beaten['trials'])} gave {text.score(beaten['value'])}"
            sentences.append(f"{average}, which is no better, so the best trial is used alone.")
        if first and self.best and self.best.number and first.state == "completed":
            sentences.append(f"Your own parameters, trial 0, gave {text.score(first.value)}.")
        if self.best:
            over = f", a mean over {self.record.folds} folds," if self.record.folds else ""
            chosen = "the rounds" if self.job.trials == 1 else "the best"
            sentences.append(f"The score{over} was used to choose {chosen}, so it is optimistic.")
        if refit := self.status.refit:
            sentences.append(f"Scores and plots are from before the refit ({refit}).")
        return " ".join(sentences)

    @property
    def notices(self) -> list[str]:
        return [*self.job.notices, *self.status.notices, *self.trial_notices]

    @property
    def trial_notices(self) -> list[str]:
        notices = [
            f"Trial {t.number} {'failed' if t.state == 'failed' else 'was cut short'}: {t.reason}"
            for t in self.trials
            if t.reason
        ]
        if self.status.state == "completed" and len(self.trials) < (self.job.trials or 0):
            ended = text.count(len(self.trials), "trial")
            notices.append(f"The search ended after {ended}, to stay within its runtime limit.")
        return notices

    def _score(self, value: float | None, spread: float | None) -> str:
        return f"{self.record.metric} {text.score(value)}{f' ± {spread:.2g}' if spread else ''}"

    @property
    def _caveat(self) -> str:
        is_calibrated = bool(self.status.decision and self.status.decision.calibration)
        return caveat(self.record.metric, is_calibrated, bool(self.status.refit))

    def rows(self) -> list[list[Any]]:
        """A header row, and then a row for each trial."""
        fields = ["number", "state", "value", "rounds", "seconds", "worker", "reason"]
        folds = range(self.record.folds or 0)
        if folds:
            fields.insert(3, "spread")
        rows: list[list[Any]] = [[*fields, *self.record.space, *(f"fold_{k}" for k in folds)]]
        for trial in self.trials:
            params = [trial.params[name] for name in self.record.space]
            scores = [trial.folds and trial.folds[k] for k in folds]
            rows.append([*(getattr(trial, name) for name in fields), *params, *scores])
        return rows

    def fold_scores(self) -> list[dict[str, Any]]:
        """Each fold's rows and their range in time, with the score of the chosen model."""
        shown = {"rows", "first", "last"}
        return [
            {
                "fold": held.fold,
                "train": held.train.model_dump(include=shown),
                "validation": held.validation.model_dump(include=shown),
                "gap_rows": held.gap_rows,
                "score": score,
            }
            for held, score in self._scored_folds()
        ]

    def fold_cells(self) -> list[list[str]]:
        """A header row, and then a row for each fold, as text. Empty if no fold has a score."""
        rows = []
        for held, score in self._scored_folds():
            row = {"Fold": str(held.fold)}
            if held.option == "split_by":
                row["Training ends"] = held.train.last or text.UNKNOWN
                row["Validation from"] = held.validation.first or text.UNKNOWN
                row["To"] = held.validation.last or text.UNKNOWN
            row["Trained"] = f"{held.train.rows:,}"
            row |= {"In gap": f"{held.gap_rows:,}"} if held.gap else {}
            row["Scored"] = f"{held.validation.rows:,}"
            rows.append(row | {self.record.metric.removeprefix("validation-"): text.score(score)})
        return [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []

    def _scored_folds(self) -> list[tuple[HoldOut, float]]:
        chosen = self.average or self.best
        scores = (chosen and chosen.folds) or []
        return list(zip(self.record.hold_outs, scores, strict=False))

    def ranked(self) -> list[Trial]:
        """The trials, best first. Completed ones come before pruned ones."""
        sign = -1 if is_maximised(self.record.metric, self.record.maximize) else 1
        order = ["completed", "pruned", "failed"]
        return sorted(self.trials, key=lambda t: (order.index(t.state), sign * (t.value or 0)))

    def cells(self, most: int | None = None) -> list[list[str]]:
        """A header row, and then the `most` best trials, as text."""
        names = list(self.record.space) if self.job.trials != 1 else []
        metric = self.record.metric.removeprefix("validation-")
        spread = ["Spread"] if self.record.folds else []
        cells = [["Trial", "State", metric, *spread, "Rounds", "Time", *names]]
        for trial in self.ranked()[:most]:
            scores = [text.score(trial.value), *(_short(trial.spread) for _ in spread)]
            effort = [str(trial.rounds), text.seconds(trial.seconds)]
            params = [_short(trial.params[name]) for name in names]
            state = "averaged" if self.average and trial.number in self.average.trials else None
            cells.append([str(trial.number), state or trial.state, *scores, *effort, *params])
        return cells


def _short(value: Any) -> str:
    if value is None:
        return text.UNKNOWN
    return f"{value:.3g}" if isinstance(value, float) else str(value)
