"""Score a whole table: into memory, a file, or a folder of parts."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...common.aws import Account
from ...common.console import announce
from ...common.errors import Refused
from ...common.executor import Executor, Threads
from ...config.spec import ClusterSpec, Spec
from ...data.datasets.sharding import OpenExecutor, on_this_machine
from ...data.preprocess.features import FeatureEncoder, FeatureReader, Features
from ...data.readers.formats.frames import index_of
from ...data.readers.table import Split
from ...data.sources.resolver import SourceResolver
from ...store import open_storage, workspace
from ...store.overwriting import check_output
from ..evaluation.drift import measure_drift, read_profile
from .output import output_path, write_predictions
from .parts import PartFolder, Tally, names_folder, runs_of
from .predictions import Predictions
from .results import Results


def predict_table(
    model_file: Path,
    results: Results,
    spec: Spec,
    out: str | None,
    overwrite: bool = False,
    open_executor: OpenExecutor = on_this_machine,
) -> Predictions:
    account = Account(spec.cluster.profile, spec.cluster.region)
    target = _target(out, spec.cluster, account, overwrite)
    read_profile(results.predictor)  # refuses a damaged one before anything is written
    whole = Tally(results.new_scorer())
    kept: Any = target
    with workspace.temporary() as scratch:
        resolver = SourceResolver(scratch, account, spec.data)
        files = resolver.resolve(spec.data.sources)
        if isinstance(target, PartFolder):
            kept = target.storage
            with (
                target.replacing(files, whole) as make_room,
                open_executor(target.storage, scratch, files) as executor,
            ):
                table = results.open(files, spec.data, executor)
                make_room()
                _write_parts(results, table, target, whole, executor)
        else:
            if target:
                check_output(target, [model_file, *resolver.inputs], "Give --out another file.")
            table = results.open(files, spec.data, Threads(scratch))
            batches = chain(
                results.batches(table, whole.scorer, whole.sample), results.header(table.encoder)
            )
            if target:
                whole.rows, whole.notices = write_predictions(batches, target)
            else:
                kept = pa.Table.from_batches(batches)
                whole.rows = len(kept)
    notices = resolver.notices + table.notices() + whole.scorer.notices()
    drift = measure_drift(results.predictor, whole.sample)
    notices += [*dict.fromkeys(whole.notices), *drift.notices()]
    announce(notices)
    index, carried = index_of(spec.data.sources), len(table.encoder.carried)
    scores, text_answers = whole.scorer.scores(), results.predictor.about.text_answers
    return Predictions(kept, whole.rows, scores, notices, index, carried, text_answers, drift)


def check_target(model_file: Path, spec: Spec, out: str | None, overwrite: bool) -> None:
    """Refuse an `out` that no table's predictions could go to. No table is opened."""
    account = Account(spec.cluster.profile, spec.cluster.region)
    if isinstance(target := _target(out, spec.cluster, account, overwrite), PartFolder):
        target.check([])
    elif target:
        check_output(target, [model_file], "Give --out another file.")


def _target(
    out: str | None, cluster: ClusterSpec, account: Account, overwrite: bool
) -> PartFolder | Path | None:
    if out is not None and names_folder(out):
        return PartFolder(open_storage(out, account, cluster.kms_key), overwrite)
    if not cluster.reads_here:
        remedy = "Give --out a folder that ends in /, in S3 or where all the workers have it."
        raise Refused("--out must be a folder on a cluster", f"--on {cluster.on}", remedy)
    return None if out is None else output_path(out)


def _write_parts(
    results: Results, table: FeatureReader, folder: PartFolder, whole: Tally, executor: Executor
) -> None:
    results.predictor.use_one_thread()  # the executor fills the cores
    task = _ScoreSplits(results, table.encoder, folder)
    tallies: Any = executor.map(task, runs_of(table.table.splits), "Predicting")
    with closing(tallies):  # after a fault, no task may write while the folder is emptied
        for tally in tallies:
            table.note(tally.faults, tally.unseen, tally.respelled)
            whole.add(tally)
    table.close()
    if not whole.parts:
        folder.write(0, results.header(table.encoder), whole)


@dataclass(frozen=True)
class _ScoreSplits:
    """The task that scores a run of splits. Its output depends only on those splits."""

    results: Results
    encoder: FeatureEncoder
    folder: PartFolder

    def __call__(self, run: tuple[int, Sequence[Split]]) -> Tally:
        (number, splits), tally = run, Tally(self.results.new_scorer())
        features = self._features(splits, tally)
        batches = self.results.batches(features, tally.scorer, tally.sample, at_once=1)
        self.folder.write(number, batches, tally)
        return tally

    def _features(self, splits: Sequence[Split], tally: Tally) -> Iterator[Features]:
        for features in map(self.encoder.encode, chain(*map(self.encoder.batches, splits))):
            tally.faults += features.faults
            tally.unseen += features.unseen
            tally.respelled += features.respelled
            if tally.has_too_many_faults:
                return
            if not tally.faults:
                yield features
