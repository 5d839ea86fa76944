"""The record of a search: written before its job starts, and again with the trials."""

from ...config.space import Space
from ...data.datasets.holdout.summary import HoldOut
from ...jobs.training.search import Trial
from ...store.records import Record


class SearchRecord(Record):
    id: str
    owner: str | None = None  # earlier releases recorded none
    run: str  # the job's folder, relative to the search's, so that a workspace can move
    metric: str  # that trials are compared by, as in validation-logloss
    space: Space
    folds: int | None
    hold_outs: tuple[HoldOut, ...] = ()  # of each fold; earlier releases recorded none
    trials: tuple[Trial, ...] = ()  # a resumed job forgets them until its workers have started
    maximize: bool = False  # higher is better for `metric`, which is the user's own
