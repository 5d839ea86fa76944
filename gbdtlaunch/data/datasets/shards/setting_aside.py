"""Copy a Dataset that has no validation rows, with some set aside for the preset to stop on."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....common.machine import on_all_cores
from ....runtime.shards.rows import Rows
from ....store import Stage
from ....store.folder import Folder
from ...preprocess.schema import Step
from ...readers import arrays
from ...readers.arrays import Integers
from ..counts import held_out_counts
from ..dataset import Dataset
from ..holdout.rules import TRAIN, VALIDATION, ByGroup, RandomRows, Rule
from ..holdout.setting_aside import share_of
from ..lineage.sketching import size_for_model, sketch_shards
from ..manifest import Manifest, Shard
from .conversion import Copy
from .grouping import held_out_groups
from .pieces import Piece
from .sampling import sampled_facts
from .writing import ShardWriter


@dataclass(frozen=True)
class _Tally:
    """The classes or groups that a shard has, and the rows of each."""

    strata: Integers
    rows: Integers


class SettingAside(Copy):
    """Divides each training shard in two, by the rules of `--validation FRACTION`."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        manifest = self._manifest
        self._is_ranking = manifest.encoding.group is not None
        self._classes = manifest.label.classes or []
        self._tallies = list(on_all_cores(self._tally, manifest.train))
        most = max(int(each.strata.max()) for each in self._tallies)
        self._rows = np.zeros(max(most + 1, len(self._classes)), np.int64)
        self._before = {}  # the rows of each class in earlier shards
        for shard, tally in zip(manifest.train, self._tallies, strict=True):
            self._before[shard.path] = self._rows[: len(self._classes) or 1].copy()
            self._rows[tally.strata] += tally.rows
        weighted_rows = manifest.label.scale.rows if manifest.label.scale else dataset.rows
        self._share = share_of(self._rows, self._is_ranking, weighted_rows)
        self.id = hashlib.sha256(f"{dataset.id} less {self._share}".encode()).hexdigest()[:16]

    def is_possible(self) -> bool:
        """Whether there are rows to spare, and every training shard would keep some."""
        if not self._share:
            return False
        rule, held = self._rule()
        for shard, tally in zip(self._manifest.train, self._tallies, strict=True):
            if isinstance(rule, RandomRows):
                before = self._before[shard.path]
                after = before + np.bincount(tally.strata, tally.rows, len(before)).astype(np.int64)
                lost = (rule.held_among(after) - rule.held_among(before)).sum()
            else:
                lost = held[tally.strata].sum()
            if lost == shard.rows:
                return False
        return True

    def _rule(self) -> tuple[Rule, Integers]:
        """The rule, and how many rows it takes of each class or group."""
        seed, place = self._manifest.options.seed, self._storage.location
        if self._is_ranking:
            held = held_out_groups(self._rows, self._share, seed, place)
            return ByGroup((held > 0).astype(np.int8)), held
        held = np.array(held_out_counts(self._rows.tolist(), self._share, place))
        return RandomRows(self._rows, held, seed), held

    def _strata(self, rows: Rows) -> Integers:
        codes = rows.group if self._is_ranking else rows.label if self._classes else None
        return np.zeros(len(rows), np.int64) if codes is None else codes.astype(np.int64)

    def _tally(self, shard: Shard) -> _Tally:
        if not (self._is_ranking or self._classes):
            return _Tally(np.zeros(1, np.int64), np.array([shard.rows]))
        blocks = [np.unique(self._strata(rows), return_counts=True) for rows in self._read(shard)]
        strata, rows = map(np.concatenate, zip(*blocks, strict=True))
        distinct, places = np.unique(strata, return_inverse=True)
        return _Tally(distinct, np.bincount(places, rows).astype(np.int64))

    def write(self, stage: Stage) -> Manifest:
        self._sides, held = self._rule()
        manifest = super().write(stage)
        rows, lacking = int(self._rows.sum()), zip(self._classes, held, strict=False)
        unvalidated = [name for name, held_rows in lacking if not held_rows]
        changes = sampled_facts(
            Folder(stage.folder), manifest.train, self._source, manifest.encoding
        )
        changes |= {
            "is_set_aside": True,
            "training_rows": _training_rows(Folder(stage.folder), manifest),
            "label": manifest.label.model_copy(update={"unvalidated_classes": unvalidated}),
            "options": manifest.options.model_copy(update={"validation_fraction": self._share}),
            "steps": [*manifest.steps, Step("hold out", "train", rows, rows - int(held.sum()))],
        }
        return manifest.model_copy(update=changes)

    def _convert(self, shard: Shard, folder: Path) -> list[Shard]:
        names = [shard.path, f"validation/{Path(shard.path).name}"]
        writer = ShardWriter(folder, names, self._source, None)
        for piece in self._pieces(shard):
            writer.add(piece)
        kept, held = writer.flush()
        if not held.rows:
            (folder / held.path).unlink()
        return [kept, held] if held.rows else [kept]

    def _pieces(self, shard: Shard) -> Iterator[Piece]:
        before = self._before[shard.path]
        for block in self._blocks(shard):
            strata = self._strata(self._source.parse(block))
            sides = self._sides.sides(strata, np.zeros(len(strata), np.uint64), before)
            if not self._is_ranking:
                before = before + np.bincount(strata, minlength=len(before))
            rows = arrays.pick(self._source.split_rows(block), np.argsort(sides, kind="stable"))
            sizes = [int(np.count_nonzero(sides == side)) for side in (TRAIN, VALIDATION)]
            cuts = arrays.offsets(rows)[[0, sizes[TRAIN], len(sides)]].tolist()
            yield Piece(arrays.content(rows), cuts, sizes, [], set())


def _training_rows(folder: Folder, manifest: Manifest) -> str | None:
    """Sketch the rows that are left for training.

    Shards lack ids and the rows that thinning dropped, so such a Dataset keeps its wider sketch.
    """
    schema, shards = manifest.encoding, manifest.train
    if schema.is_thinned or any(each.kind == "target" for each in schema.inputs):
        return manifest.training_rows
    size = size_for_model(sum(each.rows for each in shards))
    return sketch_shards(folder, shards, schema, manifest.steps, size).pack()
