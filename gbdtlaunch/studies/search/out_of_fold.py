"""Out-of-fold predictions: each held-out row, scored by the model of the fold that held it out.

A search keeps no fold's model. They are trained again here, as ordinary runs, so any
completed search can give its predictions.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ...backends.executors import open_executor
from ...common import text
from ...common.aws import Account, aws_errors_as_refused
from ...common.console import announce, log, only_warnings, without_repeats
from ...common.errors import Refused
from ...config.options import spec_of
from ...config.spec import ClusterSpec, DataSpec, ModelSpec, Spec
from ...config.stored import stored_config
from ...data.datasets.dataset import Dataset, is_dataset
from ...data.datasets.decoding import SplitWithOffsets
from ...data.datasets.held_out_rows import NO_FOLD, FoldReader, read_folds
from ...data.readers import arrays
from ...data.readers.names import find_column
from ...data.sources.files import File
from ...data.sources.resolver import SourceResolver, source_of
from ...jobs.training.functions.reading import check_named_again
from ...models.loading import open_model
from ...models.predicting.output import output_path, write_predictions
from ...models.predicting.parts import names_folder
from ...models.predicting.predictions import Predictions
from ...models.predicting.predictor import Floats, Predictor
from ...models.predicting.results import as_columns
from ...runs.lineage import with_template
from ...runs.plan import Plan
from ...runs.provenance import may_exist, recipe_of
from ...runs.resolved import resolve_config
from ...runs.run import Run
from ...runtime.run_directory import MODEL
from ...store import open_root, workspace
from ...store.overwriting import check_output
from ...store.run_store import RunFiles, RunStore
from ..sweep.grid import stream_name

FOLD = "fold"
_OF_A_TRIAL = {"backend", "scheduler", "instances", "threads", "external_memory", "ignore_memory"}


@dataclass(frozen=True)
class Wanted:
    """What to write, and how to read the table again."""

    out: Path | None
    carry: Sequence[str | int]
    data: DataSpec  # only its source and steps count; by default those that the folds name
    reading: ClusterSpec  # where the table is read
    objective_function: Any = None  # the search's, with which the folds are trained again

    @classmethod
    def of(
        cls,
        out: str | os.PathLike[str] | None,
        carry: str | int | Sequence[str | int] | None,
        data: DataSpec,
        reading: ClusterSpec,
        objective_function: Any = None,
    ) -> Self:
        if stream := next(filter(None, map(stream_name, data.sources)), None):
            cause = f"out-of-fold predictions read the table twice, and {stream} can be read once"
            raise Refused(cause, "--out", "Save the table as a file.")
        path = None if out is None else os.fspath(out)
        if path is not None and names_folder(path):
            remedy = "End the name in .csv or .parquet."
            raise Refused("out-of-fold predictions go into one file on this machine", path, remedy)
        _check_names(list(map(str, as_columns(carry))), [FOLD, "prediction"])
        return cls(
            None if path is None else output_path(path),
            as_columns(carry),
            data,
            reading,
            objective_function,
        )

    def check(self, fold: Dataset, cluster: ClusterSpec) -> None:
        """Refuse, before a search, what would otherwise be found only after it."""
        account = Account(cluster.profile, cluster.region)
        with workspace.temporary() as scratch, aws_errors_as_refused():
            data = self.recipe(fold, account)
            listed = [each for each in data.sources if not source_of(each).unopened_name]
            self.files_of(data, scratch, account, listed)  # a query is not run only for this

    def files_of(
        self, data: DataSpec, scratch: Path, account: Account, sources: Sequence[Any]
    ) -> list[File]:
        resolver = SourceResolver(scratch, account, data)
        files = resolver.resolve(sources)
        if self.out:
            check_output(self.out, resolver.inputs, "Give --out another file.")
        return files

    def recipe(self, fold: Dataset, account: Account) -> DataSpec:
        """The options that made the folds, with the table and the steps that are given now."""
        recipe, given = DataSpec.model_validate(recipe_of(fold)), self.data
        changes: dict[str, Any] = {"carried": self._carried(fold), "steps": given.steps}
        # The folds name their own rows of a topic, which grows, and the files of a billed query.
        is_pinned = any(each.version for each in fold.manifest.sources)
        is_pinned |= source_of(given.source).is_billed
        if not (given.source is None or is_pinned or is_dataset(given.source, account)):
            changes["source"] = given.source
        elif lost := [name for name in recipe.sources if not may_exist(name)]:
            cause = f"out-of-fold predictions need the folds' table, and {lost[0]} is not here"
            raise Refused(cause, "DATA", "Give the table itself.")
        if (steps := fold.manifest.encoding.steps) and not (given.steps or recipe.prepared):
            cause = f"the folds were made with the Python steps {text.listed(steps.names)}"
            raise Refused(cause, "steps", "Pass the same steps=.")
        return recipe.model_copy(update=changes)

    def _carried(self, fold: Dataset) -> tuple[str, ...]:
        names = fold.manifest.encoding.columns
        found = [names[find_column(each, names, len(names), "--carry")] for each in self.carry]
        own = [FOLD, "prediction", *(f"probability_{c}" for c in fold.manifest.label.classes or [])]
        if (schema := fold.manifest.encoding).more_labels:
            kinds = ["prediction", "probability"] if schema.target_classes else ["prediction"]
            own = [FOLD, *(f"{kind}_{label}" for kind in kinds for label in schema.labels)]
        _check_names(found, own)
        return tuple(dict.fromkeys(found))


def predict_out_of_fold(files: RunFiles, run: Run, wanted: Wanted) -> Predictions:
    """`files` are the search's, and `run` is its job."""
    saved, store = spec_of(stored_config(files)), files.store
    assert saved.provenance and saved.provenance.folds
    loss = {"objective_function": wanted.objective_function}
    check_named_again(loss, {k: v for k, v in run.record.functions.items() if k in loss})
    account = Account(files.profile(saved.cluster.profile), saved.cluster.region)
    with workspace.temporary() as scratch:
        with aws_errors_as_refused():
            folds = [Dataset.at(location, account) for location in saved.provenance.folds]
            data = with_template(wanted.recipe(folds[0], account), account, store=store)
            tables = wanted.files_of(data, scratch, account, data.sources)
        shared = open_root(folds[0].root, account, saved.cluster.kms_key).within("datasets")
        with open_executor(wanted.reading, shared, scratch, tables) as executor:
            manifests = [fold.manifest for fold in folds]
            reader, portions = read_folds(tables, data, manifests, executor)
            spec = _best_settings(saved, run, account, loss)
            models = _fold_models(spec, folds, store.under(str(scratch / "folds"), account))
            task = _ScoreFolds(reader, models)
            header = task.header()
            scored = chain.from_iterable(executor.map(task, portions, "Predicting"))
            kept, rows, notices = _kept(chain(scored, [header]), wanted.out)

    first = folds[0].manifest.hold_out
    if first and first.option == "split_by":
        earliest = text.count(first.train.rows + first.gap_rows, "row")
        notices.append(f"No fold holds out the {earliest} before fold 1, so they are not written.")
    if run.billed:
        notices.append("The folds' models were trained again on this machine, at no cost.")
    announce(notices)
    carried = len(reader.carried)
    text_answers = [1 + each for each in models[0].about.text_answers]  # after the fold
    return Predictions(kept, rows, {}, notices, None, carried, text_answers)


def _best_settings(saved: Spec, run: Run, account: Account, loss: dict[str, Any]) -> Spec:
    """The search's model as a plain training. It runs here if the search's backend costs money."""
    best = spec_of(stored_config(run.files))
    where: dict[str, Any] = {"profile": account.profile, "region": saved.cluster.region}
    if not run.billed:
        where |= best.cluster.model_dump(include=_OF_A_TRIAL)  # it has the instances of one trial
    trees = best.model.model_dump(include={"rounds", "params", "members", "threshold"})
    model = ModelSpec(**trees, calibrate=False, **loss)
    return Spec(model=model, cluster=ClusterSpec(**where))


@without_repeats()
def _fold_models(spec: Spec, folds: Sequence[Dataset], store: RunStore) -> list[Predictor]:
    models = []
    for number, fold in enumerate(folds, 1):
        log.info("Training fold %d of %d again, for its predictions.", number, len(folds))
        data = DataSpec(source=fold.location)
        with aws_errors_as_refused():
            config = resolve_config(spec.model_copy(update={"data": data}), store)
        with only_warnings():  # the run is temporary, so its id would lead nowhere
            run = Plan(config, config.planner.cluster).launch(yes=False)
        models.append(open_model(run.files.local_file(MODEL), store=store))
        models[-1].use_one_thread()  # the executor fills the cores
    return models


def _kept(batches: Iterator[Any], out: Path | None) -> tuple[Any, int, list[str]]:
    if out:
        return out, *write_predictions(batches, out)
    table = pa.Table.from_batches(batches)
    return table, len(table), []


@dataclass(frozen=True)
class _ScoreFolds:
    """The task that scores a split's held-out rows, and keeps them in the table's order."""

    reader: FoldReader
    models: Sequence[Predictor]

    def __call__(self, portion: SplitWithOffsets) -> list[Any]:
        batches = []
        for decoder, folds in self.reader.batches(portion):
            if not (is_held := folds != NO_FOLD).any():
                continue
            scores = np.empty((len(folds), self.models[0].width), np.float32)
            for fold in np.unique(folds[is_held]):
                model, rows = self.models[fold], np.flatnonzero(folds == fold)
                matrix, offsets = model.encoder.matrix(decoder), model.encoder.offsets(decoder)
                scores[rows] = model.scores(
                    matrix[rows], None if offsets is None else offsets[rows]
                )
            carried = [each.read(decoder.batch).filter(is_held) for each in self.reader.carried]
            batches.append(self._batch(carried, folds[is_held], scores[is_held]))
        return batches

    def header(self) -> Any:
        carried = [pa.nulls(0, each.type) for each in self.reader.carried]
        scores = np.empty((0, self.models[0].width), np.float32)
        return self._batch(carried, np.empty(0, np.int64), scores)

    def _batch(self, carried: Sequence[Any], folds: Any, scores: Floats) -> Any:
        answers, names = self.models[0].answers(scores), [c.name for c in self.reader.carried]
        _check_names(names, answers.schema.names)
        columns = [*carried, arrays.from_numpy(folds + 1), *answers.columns]
        return pa.record_batch(columns, [*names, FOLD, *answers.schema.names])


def _check_names(carried: Sequence[str], own: Sequence[str]) -> None:
    if clashes := [name for name in carried if name in own]:
        cause = f"the predictions have a column {clashes[0]!r} of their own"
        raise Refused(cause, "--carry", "Rename the table's column, or leave it out.")
