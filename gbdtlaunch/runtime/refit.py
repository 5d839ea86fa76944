"""The second stage of a job with `--refit`: which rows it trains on, and for how many rounds."""

from dataclasses import replace

from .job import Channel, Job

# Marks a refitted model. It holds the packed sketch of the validation rows that it trained on.
ATTRIBUTE = "gbdtlaunch_refit"

# A validation table may be far larger than the training rows, and rounds grow slower than rows.
_MOST_GROWTH = 2.0


def growth(training_rows: int, all_rows: int) -> float:
    """The refit's rounds over the best round: more rows bear more rounds before they overfit."""
    return min(all_rows / training_rows, _MOST_GROWTH)


def refit_job(job: Job, best_round: int | None) -> Job:
    """The job that trains on the training and validation rows, with no rows left to score.

    `best_round` is the round that early stopping chose. The job's rounds remain the limit.
    """
    train = _joined(job.train, job.validation) if job.validation else job.train
    scaled = round(best_round * growth(job.train.rows, train.rows)) if best_round else job.rounds
    rounds = min(scaled, job.rounds)
    return replace(job, train=train, validation=None, rounds=rounds, early_stopping_rounds=None)


def search_growth(job: Job) -> float:
    """`growth` for the trials of a search. After folds there are no rows to add."""
    return growth(job.train.rows, job.train.rows + (job.validation.rows if job.validation else 0))


def refit_cost(job: Job) -> float:
    """The time that a search's trial would take to refit, as a multiple of its own."""
    if not (job.refit or (job.search and job.search.folds)):
        return 0
    all_rows = job.train.rows + (job.validation.rows if job.validation else 0)
    return search_growth(job) * all_rows / sum(fold.train.rows for fold in job.fold_jobs())


def _joined(train: Channel, validation: Channel) -> Channel:
    """One channel, whose shards have the same numbers at any instance count, as sampling needs."""
    assignment, instances = validation.assignment, len(train.assignment)
    if _is_replicated(validation) and not _is_replicated(train):  # else rows would count twice
        assignment = [own[rank::instances] for rank, own in enumerate(assignment)]
    first = len(train.shards)
    return Channel(
        train.shards + validation.shards,
        [
            own + [first + number for number in more]
            for own, more in zip(train.assignment, assignment, strict=True)
        ],
        train.copies,
    )


def _is_replicated(channel: Channel) -> bool:
    return all(len(own) == len(channel.shards) for own in channel.assignment)
