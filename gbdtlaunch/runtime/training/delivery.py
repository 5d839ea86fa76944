"""Rank 0's last step: complete the model file, and store it in the run directory."""

from ..model_file.decision import Decision
from ..model_file.stored_answers import with_answers
from ..profile.fitting import with_profile
from ..run_directory import RunDirectory
from ..supervise.reporter import Reporter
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
    if refitted:
        write_atomically(directory.before_refit, model, durable=True)
    content = with_profile(with_decision(refitted or model, decision, reporter), directory.sample)
    write_atomically(directory.model, with_answers(content), durable=True)
