"""Rank 0's last step: complete the model file, and store it in the run directory."""

from xgboost import collective

from ..model_file.decision import Decision
from ..model_file.stored_answers import with_answers
from ..profile.fitting import with_profile
from ..refit import ATTRIBUTE as REFIT_ATTRIBUTE
from ..run_directory import RunDirectory
from ..supervise.reporter import Reporter
from ..util import ubjson
from ..util.files import write_atomically
from .deciding import with_decision


def deliver(
    model: bytearray,
    refitted: bytearray | None,
    decision: Decision,
    directory: RunDirectory,
    reporter: Reporter,
) -> None:
    """With a `refitted` model, `model` is kept beside it, for scoring the validation rows."""
    # Inside the collective, loading a model would broadcast to peers that may have left.
    assert not collective.is_distributed()
    if refitted:
        before = ubjson.with_attributes(model, {REFIT_ATTRIBUTE: None})
        before = with_answers(with_decision(before, decision, reporter))
        write_atomically(directory.before_refit, before, durable=True)
        del before  # a model can be larger than its rows, so each copy is freed at once
    content = with_decision(refitted or model, decision, reporter)
    content = with_profile(content, directory.sample, model if refitted else None)
    write_atomically(directory.model, with_answers(content), durable=True)
