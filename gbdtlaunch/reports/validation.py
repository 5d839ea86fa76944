"""A model's scores for a Dataset's validation rows, or for a sample of them if they are many."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..common.errors import Refused
from ..data.datasets.dataset import Dataset
from ..data.datasets.manifest import Shard
from ..data.datasets.shards.sampling import rows_between
from ..data.preprocess.schema import Schema
from ..models.predicting.predictor import Predictor
from ..runtime.util.parallel import ordered_map
from .curves import Floats

MOST_ROWS = 250_000
_MOST_BYTES = 2**26
_MOST_SCORES = 2**24
_WINDOWS = 64
_PARSED_BYTES = 2**20


@dataclass(frozen=True)
class ScoredRows:
    labels: NDArray[np.float64]  # class numbers, or values; with several targets, a column each
    scores: Floats  # a column for each class or output
    weights: Floats  # 1 where the table has none
    groups: Floats  # 0 where the table has none
    is_sample: bool
    margins: Floats | None = None  # of a calibrated model, from before its calibration
    uppers: NDArray[np.float64] | None = None  # if the labels are lower bounds


@dataclass(frozen=True)
class _Window:
    shard: Shard
    start: int
    length: int


def score_validation(dataset: Dataset, predictor: Predictor) -> ScoredRows:
    """Score the validation rows of nonzero weight. Refuses a missing or damaged shard."""
    schema, shards = dataset.manifest.encoding, dataset.manifest.validation
    rows, size = sum(shard.rows for shard in shards), sum(shard.bytes for shard in shards)
    share = min(1, MOST_ROWS / rows, _MOST_SCORES / predictor.width / rows, _MOST_BYTES / size)
    present = dataset.storage.listing("validation/")
    for shard in shards:
        if shard.path not in present or present[shard.path].size != shard.bytes:
            raise _unusable(dataset, shard)

    def read(window: _Window) -> tuple[_Window, list[bytes]]:
        return window, rows_between(dataset.storage, window.shard, window.start, window.length)

    scored = [(np.empty(0, _known(schema)), np.empty((0, predictor.width), np.float32))]
    for window, lines in ordered_map(read, _windows(shards, share), dataset.storage.threads):
        if share == 1 and zlib.crc32(b"".join(lines)) != window.shard.crc32:
            raise _unusable(dataset, window.shard)
        try:
            blocks = list(_scored(lines, window.shard, dataset, predictor))
        except (ValueError, IndexError):
            raise _unusable(dataset, window.shard) from None
        if blocks:
            known, scores = map(np.concatenate, zip(*blocks, strict=True))
            kept = known["weight"] > 0
            if schema.group is not None:
                kept &= _in_whole_groups(known["group"], window)
            scored.append((known[kept], scores[kept]))
    known, scores = map(np.concatenate, zip(*scored, strict=True))
    margins = known["margin"] if predictor.decision.calibration else None
    uppers = known["upper"] if schema.layout.has_upper else None
    labels, weights, groups = known["label"], known["weight"], known["group"]
    return ScoredRows(labels, scores, weights, groups, share < 1, margins, uppers)


def _known(schema: Schema) -> np.dtype[np.void]:
    label = "label", float, schema.layout.label_shape
    return np.dtype([label, *((name, float) for name in ("upper", "weight", "group", "margin"))])


def _windows(shards: list[Shard], share: float) -> Iterator[_Window]:
    """Byte ranges that sample each shard. They are spread out, as its rows may be sorted."""
    pieces = 1 if share == 1 else math.ceil(_WINDOWS / len(shards))
    for number, shard in enumerate(shards):
        stride = shard.bytes // pieces
        length = math.ceil(stride * share)
        skipped = (stride - length) * (2 * number + 1) // (2 * len(shards))
        for piece in range(pieces if length else 0):
            yield _Window(shard, piece * stride + skipped, length)


def _scored(
    lines: list[bytes], shard: Shard, dataset: Dataset, predictor: Predictor
) -> Iterator[tuple[NDArray[np.void], Floats]]:
    """Blocks of the label, weight and group of each row, each with the rows' scores."""
    format, step = dataset.shard_format, _PARSED_BYTES * shard.rows // shard.bytes + 1
    for start in range(0, len(lines), step):
        rows = format.parse(b"".join(lines[start : start + step]))
        known = np.zeros(len(rows), _known(dataset.manifest.encoding))
        known["label"], known["weight"] = rows.label, rows.weight_or_ones
        known["group"] = 0 if rows.group is None else rows.group
        known["upper"] = 0 if rows.upper is None else rows.upper
        offsets = None if rows.offset is None else rows.offset.copy()
        if predictor.decision.calibration:
            known["margin"] = predictor.margins(rows.features, offsets)[:, 0]
        yield known, predictor.scores(rows.features, offsets)


def _in_whole_groups(groups: Floats, window: _Window) -> NDArray[np.bool_]:
    """Mask out the groups that a window may have cut, as a partial group is easier to rank."""
    cut = [groups[0]] if window.start else []
    if window.start + window.length < window.shard.bytes:
        cut.append(groups[-1])
    return ~np.isin(groups, cut)


def _unusable(dataset: Dataset, shard: Shard) -> Refused:
    remedy = "Restore it, or shard the table again with the same options."
    return Refused("this validation shard is missing or damaged", dataset.uri(shard), remedy)
