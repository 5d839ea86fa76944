"""Categories in XGBoost's model format: the names behind the codes."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import xgboost

from ..util import ubjson

Document = dict[str, Any]  # part of a model in XGBoost's format
Names = list[str] | list[int]  # one feature's category names, in code order

_INT64 = 15  # XGBoost's number for the type of an array
_SIGNED = bytes((byte + 128) % 256 for byte in range(256))  # XGBoost sorts by signed bytes


def forest_of(document: Document) -> Document:
    booster = document["learner"]["gradient_booster"]
    forest: Document = booster.get("gbtree", booster)["model"]  # dart nests its trees
    return forest


def save_with_categories(
    model: xgboost.Booster, counts: Sequence[int], names: Sequence[Names] | None
) -> bytearray:
    if not any(counts):  # XGBoost can set these itself, which is quicker
        model.feature_types = ["q"] * len(counts)
        return model.save_raw("ubj")
    document = ubjson.loads(model.save_raw("ubj"))
    add_categories(document, counts, names)
    return bytearray(ubjson.dumps(document))


def add_categories(
    document: Document, counts: Sequence[int], names: Sequence[Names] | None
) -> None:
    """Give a model its features' types, and the `cats` by which XGBoost 3.1 recodes a frame.

    `counts` has each feature's number of categories, and `names` those of the categorical ones.
    XGBoost fills `cats` only when it trains on a frame, and 3.0 ignores it, so it is edited in.
    """
    if not any(counts):
        document["learner"]["feature_types"] = ["q"] * len(counts)
        return
    forest = forest_of(document)
    # The built-in algorithm splits codes as numbers, and XGBoost cannot dump such a split of a "c".
    ordered = {int(f) for tree in forest["trees"] for f in tree["split_indices"][by_order(tree)]}
    document["learner"]["feature_types"] = [
        "c" if count and feature not in ordered else "q" for feature, count in enumerate(counts)
    ]
    remaining = iter(names or [])
    columns = [next(remaining) if count else [] for count in counts] if names else []
    forest["cats"] = {
        "enc": [_encoded(column) for column in columns],
        "feature_segments": np.array([0, *accumulate(map(len, columns))] if names else [], ">i4"),
        "sorted_idx": np.array([code for column in columns for code in _sorted(column)], ">i4"),
    }


def by_order(tree: Document) -> Any:
    """Return a mask of the nodes that compare a value with a threshold."""
    return (tree["left_children"] != -1) & (tree["split_type"] == 0)


def _encoded(names: Names) -> Document:
    """A numeric feature is stored as an empty column of text."""
    if names and isinstance(names[0], int):
        return {"type": _INT64, "values": np.array(names, ">i8")}
    texts = [str(name).encode() for name in names]
    offsets = [0, *accumulate(map(len, texts))] if texts else []
    return {"offsets": np.array(offsets, ">i4"), "values": np.frombuffer(b"".join(texts), "i1")}


def _sorted(names: Names) -> list[int]:
    keys: list[Any] = [n if isinstance(n, int) else n.encode().translate(_SIGNED) for n in names]
    return sorted(range(len(keys)), key=keys.__getitem__)
