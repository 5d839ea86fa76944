"""Joins experts into one ordinary XGBoost model, and takes them out again.

With a learned gate, each tree is the gate with the experts' trees as its leaves. With the uniform
gate, the experts' trees stand side by side, each leaf divided by their number. Either way a round
of the model is a round of every expert.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import xgboost

from ..training.experts.gate import Branch, Gate, gate_from_dict
from ..util import ubjson
from .categories import Document, forest_of

ATTRIBUTE = "gbdtlaunch_experts"
_VERSION = 1
_NO_CHILD, _NO_PARENT = -1, 2**31 - 1


@dataclass(frozen=True)
class Mixture:
    """The experts and the gate, which a model records so that an expert can be extracted."""

    experts: list[int]  # the numbers of the experts that had rows
    gate: Gate | None  # None for the uniform gate
    version: int = _VERSION

    @classmethod
    def of(cls, model: xgboost.Booster) -> "Mixture | None":
        if (text := model.attr(ATTRIBUTE)) is None:
            return None
        stored = json.loads(text)
        if stored["version"] > _VERSION:
            raise ValueError("a newer gbdtlaunch wrote the experts; upgrade this one")
        gate = stored["gate"]
        return cls(stored["experts"], None if gate is None else gate_from_dict(gate))


@dataclass(slots=True)
class _Node:
    value: float  # a split's threshold, or a leaf's output
    cover: float
    base_weight: float = 0.0
    gain: float = 0.0
    feature: int = 0
    missing_left: bool = False
    categories: Sequence[int] = ()
    children: Sequence["_Node"] = ()


def graft(experts: Mapping[int, bytes], gate: Gate | None) -> bytearray:
    """Join models that have the same intercept and number of rounds. All are in UBJSON."""
    numbers = sorted(experts)
    documents = [ubjson.loads(experts[number]) for number in numbers]
    learner = documents[0]["learner"]
    learner["attributes"][ATTRIBUTE] = json.dumps(asdict(Mixture(numbers, gate)))
    features, trees = int(learner["learner_model_param"]["num_feature"]), []
    for peers in zip(*(forest_of(document)["trees"] for document in documents), strict=True):
        if gate is None:
            roots = [_read_tree(tree, divisor=len(peers)) for tree in peers]
        else:
            roots = [_under_gate(gate, dict(zip(numbers, map(_read_tree, peers), strict=True)))]
        trees += [_write_tree(root, features) for root in roots]
    return _with_trees(documents[0], trees)


def extract_expert(model: xgboost.Booster, expert: int) -> xgboost.Booster:
    """One expert of a grafted model, exactly as it was trained."""
    mixture = Mixture.of(model)
    if mixture is None or expert not in mixture.experts:
        raise ValueError(f"the model has no expert {expert}")
    document = ubjson.loads(model.save_raw("ubj"))
    trees = forest_of(document)["trees"]
    if mixture.gate is None:
        own = trees[mixture.experts.index(expert) :: len(mixture.experts)]
        roots = (_read_tree(tree, undivided=True) for tree in own)
    else:
        roots = (_below_gate(mixture.gate, _read_tree(tree))[expert] for tree in trees)
    del document["learner"]["attributes"][ATTRIBUTE]
    features = model.num_features()
    content = _with_trees(document, [_write_tree(root, features) for root in roots])
    return xgboost.Booster(model_file=content)


def _under_gate(gate: Gate, roots: Mapping[int, _Node]) -> _Node:
    """Build the gate's tree, with the experts' trees as its leaves.

    Covers must add up from the leaves, since feature contributions weigh paths by them.
    """
    if isinstance(gate, int):
        return roots[gate]
    children, split = [_under_gate(side, roots) for side in (gate.left, gate.right)], gate.split
    return _Node(
        split.threshold,
        cover=sum(child.cover for child in children),
        feature=split.feature,
        missing_left=split.missing_left,
        categories=split.categories,
        children=children,
    )


def _below_gate(gate: Gate, node: _Node) -> dict[int, _Node]:
    if isinstance(gate, Branch):
        return _below_gate(gate.left, node.children[0]) | _below_gate(gate.right, node.children[1])
    return {gate: node}


def _with_trees(document: Document, trees: list[Document]) -> bytearray:
    """Save the document with `trees` in place of its own, keeping its number of rounds."""
    forest = forest_of(document)
    shape, before, after = forest["gbtree_model_param"], len(forest["trees"]), len(trees)
    forest["trees"] = [tree | {"id": number} for number, tree in enumerate(trees)]
    forest["tree_info"] = [forest["tree_info"][n * before // after] for n in range(after)]
    forest["iteration_indptr"] = [int(n) * after // before for n in forest["iteration_indptr"]]
    shape["num_trees"] = str(after)
    shape["num_parallel_tree"] = str(int(shape["num_parallel_tree"]) * after // before)
    return bytearray(ubjson.dumps(document))


def _read_tree(tree: Document, divisor: int = 1, undivided: bool = False) -> _Node:
    """Parse a tree into nodes, dividing its leaves by `divisor`.

    Dividing loses bits, so a leaf's original value is kept in `base_weight`, which prediction
    ignores. `undivided` restores the value from there.
    """
    tree = {name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in tree.items()}
    columns = ("split_conditions", "sum_hessian", "base_weights", "loss_changes", "split_indices")
    nodes = list(map(_Node, *(tree[name] for name in columns), tree["default_left"]))
    for node, left, right in zip(nodes, tree["left_children"], tree["right_children"], strict=True):
        if left != _NO_CHILD:
            node.children = nodes[left], nodes[right]
        elif undivided:
            node.value = node.base_weight
        else:
            node.base_weight, node.value = node.value, node.value / divisor
    spans = tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"]
    for number, start, size in zip(*spans, strict=True):
        nodes[number].categories = tree["categories"][start : start + size]
    return nodes[0]


def _write_tree(root: _Node, features: int) -> Document:
    """Number the nodes breadth first, as XGBoost expects a right child just after the left."""
    nodes, parents, lefts = [root], [_NO_PARENT], []
    for number, node in enumerate(nodes):
        lefts.append(len(nodes) if node.children else _NO_CHILD)
        nodes += node.children
        parents += [number] * len(node.children)
    categorical = {number: node.categories for number, node in enumerate(nodes) if node.categories}
    sizes = list(map(len, categorical.values()))
    columns = {
        "parents": (">i4", parents),
        "left_children": (">i4", lefts),
        "right_children": (">i4", [left if left == _NO_CHILD else left + 1 for left in lefts]),
        "split_indices": (">i4", [node.feature for node in nodes]),
        "split_conditions": (">f4", [node.value for node in nodes]),
        "split_type": ("u1", [number in categorical for number in range(len(nodes))]),
        "default_left": ("u1", [node.missing_left for node in nodes]),
        "base_weights": (">f4", [node.base_weight for node in nodes]),
        "loss_changes": (">f4", [node.gain for node in nodes]),
        "sum_hessian": (">f4", [node.cover for node in nodes]),
        "categories": (">i4", [code for codes in categorical.values() for code in codes]),
        "categories_nodes": (">i4", list(categorical)),
        "categories_segments": (">i8", np.cumsum([0, *sizes])[:-1].tolist()),
        "categories_sizes": (">i8", sizes),
    }
    shape = {"num_deleted": 0, "num_feature": features, "num_nodes": len(nodes)}
    return {
        "tree_param": {name: str(size) for name, size in (shape | {"size_leaf_vector": 1}).items()},
        **{name: np.array(values, dtype) for name, (dtype, values) in columns.items()},
    }
