"""Joins models into one ordinary XGBoost model, whose margin is the mean of theirs.

Each round of the result is one round of one member, because readers such as the `shap` package
require that all rounds have equally many trees. The members take turns in proportion to their
rounds, so the first part of the result is the mean of their first parts.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from ..util import ubjson
from .categories import Document, forest_of

Model = bytes | bytearray  # in UBJSON
Round = list[tuple[Document, int]]  # its trees, each with the output that it adds to

# Vector leaves are in `base_weights` or in `leaf_weights`, by XGBoost's version. Covers stay as
# they are, since contributions use only their ratios within a tree.
_DIVIDED = ("base_weights", "leaf_weights", "loss_changes")


def turns(rounds: Sequence[int]) -> list[int]:
    """The member that each round of the result comes from, given each member's rounds."""
    places = ((Fraction(n, own), member) for member, own in enumerate(rounds) for n in range(own))
    return [member for _, member in sorted(places)]


def average(models: Sequence[Model]) -> bytearray:
    """The models must have the same intercept and trees for each round, and not be dart's."""
    documents = list(map(ubjson.loads, models))
    documents[0]["learner"]["attributes"].pop("best_iteration", None)  # it would cut the result
    for document in documents:
        forest = forest_of(document)
        forest["trees"] = [_divided(tree, len(models)) for tree in forest["trees"]]
    return _interleaved(documents, turns([len(_rounds_of(each)) for each in documents]))


def interleave(models: Sequence[Model], order: Sequence[int]) -> bytearray:
    """Join models undivided, in a way that `separate` undoes exactly. For checkpoints."""
    return _interleaved(list(map(ubjson.loads, models)), order)


def separate(joined: Model, order: Sequence[int], members: int) -> list[bytearray]:
    """The models that `interleave` joined. `order` may go on past their rounds."""
    document = ubjson.loads(joined)
    taken = list(zip(order, _rounds_of(document), strict=False))
    return [
        _with_rounds(document, [trees for owner, trees in taken if owner == member])
        for member in range(members)
    ]


def concatenate(first: Document, second: Document) -> bytearray:
    """The second model, with the first one's rounds before its own."""
    return _with_rounds(second, [*_rounds_of(first), *_rounds_of(second)])


def _interleaved(documents: Sequence[Document], order: Sequence[int]) -> bytearray:
    waiting = [iter(_rounds_of(document)) for document in documents]
    return _with_rounds(documents[0], [next(waiting[member]) for member in order])


def _rounds_of(document: Document) -> list[Round]:
    forest = forest_of(document)
    trees = list(zip(forest["trees"], forest["tree_info"], strict=True))
    return [trees[start:end] for start, end in pairwise(map(int, forest["iteration_indptr"]))]


def _with_rounds(document: Document, rounds: Sequence[Round]) -> bytearray:
    forest, trees = forest_of(document), [tree for each in rounds for tree in each]
    forest["trees"] = [tree | {"id": number} for number, (tree, _) in enumerate(trees)]
    forest["tree_info"] = [output for _, output in trees]
    forest["iteration_indptr"] = np.cumsum([0, *map(len, rounds)]).tolist()
    forest["gbtree_model_param"]["num_trees"] = str(len(trees))
    return bytearray(ubjson.dumps(document))


def _divided(tree: Document, divisor: int) -> Document:
    values, is_leaf = tree["split_conditions"], tree["left_children"] == -1
    changed = {name: tree[name] / divisor for name in _DIVIDED if name in tree}
    changed["split_conditions"] = np.where(is_leaf, values / divisor, values)
    return tree | {name: numbers.astype(">f4") for name, numbers in changed.items()}
