"""How a trainer that divides the rows adds a round: by XGBoost alone, or with our corrections."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import xgboost
from numpy.typing import NDArray

from ..job import Job, is_hist_on_cpu, samples_by_identity
from ..model_file.categories import Document, forest_of
from ..model_file.forest import Forest
from ..objectives.base import target_count
from ..objectives.cox import PartialLikelihood
from ..objectives.defaults import TREE_DEFAULTS
from ..objectives.objective import objective_of
from ..objectives.user_loss import UserLoss, objective_for
from ..util import ubjson
from ..util.xgboost_version import XGBOOST_VERSION
from .evaluation import labels_of, without_features
from .leaf_quantiles import integer_weights, leaf_quantiles

Matrices = Mapping[str, xgboost.DMatrix]  # by channel
Margins = NDArray[np.float32]  # rows by outputs

# From 3.4, XGBoost sets these leaves from sums of gradients, which add up exactly over workers.
_AVERAGES_LEAVES = XGBOOST_VERSION < (3, 4)
# A leaf's number times this is a float32 so large that adding a row's base margin leaves it as is.
_LEAF_NUMBER_SCALE = np.float32(2.0**103)


class Boosting(Protocol):
    """Adds rounds to a model. The model's metrics are those of `scorer` on `scored`."""

    scorer: xgboost.Booster
    scored: Matrices

    def update(self, iteration: int) -> None:
        """Add a round, from the rows whose weight is now above 0. This is a collective call."""

    def save_raw(self) -> bytearray:
        """Return the model in UBJSON. One worker can call this without the others."""

    def model(self) -> xgboost.Booster:
        """Return the model as a booster, which may be a copy."""


def boosting_for(
    job: Job, model: xgboost.Booster, params: dict[str, Any], matrices: Matrices
) -> Boosting:
    """`model` is empty or comes from a checkpoint, and `params` are those it was made with."""
    objective = objective_for(params, job.functions)
    if isinstance(objective, UserLoss):
        return UserLossBoosting(model, matrices, objective)
    if objective.has_risk_sets:
        return CoxBoosting(model, matrices)
    if (named := objective_of(job.params)).has_own_gradients(job.params):
        return ExpectileBoosting(model, matrices, named.levels(job.params))
    if objective.refits_leaves and _AVERAGES_LEAVES and _leaves_would_vary(job):
        return QuantileBoosting(model, params, matrices, job.weighted)
    return PlainBoosting(model, matrices)


def _leaves_would_vary(job: Job) -> bool:
    """Whether XGBoost's quantile leaves would differ from those at another instance count."""
    params, shards_by_rank = job.params, job.train.assignment
    if params.get("booster") == "dart":  # the plan refuses dart if the rows are divided
        return False
    if xgboost.collective.get_world_size() > 1 and shards_by_rank[0] != shards_by_rank[1]:
        return True
    # On one worker, XGBoost adds up weights in 32 bits, with a rounding that several workers could
    # not repeat. Version 3.0 also fails on several trees for each round.
    is_unrepeatable = job.weighted or params.get("num_parallel_tree", 1) > 1
    # A sample enters as weights, too.
    return (is_unrepeatable and is_hist_on_cpu(params)) or samples_by_identity(params)


class PlainBoosting:
    """Leaves the whole round to XGBoost."""

    def __init__(self, model: xgboost.Booster, matrices: Matrices) -> None:
        self.scorer, self.scored = model, matrices

    def update(self, iteration: int) -> None:
        self.scorer.update(self.scored["train"], iteration)

    def save_raw(self) -> bytearray:
        return self.scorer.save_raw("ubj")

    def model(self) -> xgboost.Booster:
        return self.scorer


class CoxBoosting(PlainBoosting):
    """Gives XGBoost the gradients of Cox's likelihood, as its own mishandle weights and ties."""

    def __init__(self, model: xgboost.Booster, matrices: Matrices) -> None:
        super().__init__(model.reset(), matrices)  # or XGBoost 3.5 cannot predict before round 1
        labels, weights = matrices["train"].get_label(), matrices["train"].get_weight()
        self._likelihood = PartialLikelihood(
            labels, weights if len(weights) else np.ones_like(labels)
        )

    def update(self, iteration: int) -> None:
        train = self.scored["train"]
        margins = self.scorer.predict(train, output_margin=True, training=True)
        gradient, hessian = self._likelihood.gradients(margins)
        if len(weights := train.get_weight()):  # rows outside the sample stay in the risk sets
            gradient, hessian = gradient * (weights > 0), hessian * (weights > 0)
        self.scorer.boost(train, iteration, grad=gradient, hess=hessian)


class ExpectileBoosting(PlainBoosting):
    """Gives each output the gradients that XGBoost would give a model of that expectile alone."""

    def __init__(self, model: xgboost.Booster, matrices: Matrices, alphas: Sequence[float]) -> None:
        super().__init__(model.reset(), matrices)  # or XGBoost 3.5 cannot predict before round 1
        self._alphas = np.array(alphas, np.float32)

    def update(self, iteration: int) -> None:
        train = self.scored["train"]
        margins = self.scorer.predict(train, output_margin=True, training=True)
        errors = margins.reshape(-1, len(self._alphas)) - train.get_label()[:, None]
        hessian = np.where(errors < 0, self._alphas, 1 - self._alphas)
        if len(weights := train.get_weight()):
            hessian *= weights[:, None]
        self.scorer.boost(train, iteration, grad=errors * hessian, hess=hessian)


class UserLossBoosting(PlainBoosting):
    """Gives XGBoost the gradients of a user's loss."""

    def __init__(self, model: xgboost.Booster, matrices: Matrices, loss: UserLoss) -> None:
        super().__init__(model.reset(), matrices)  # or XGBoost 3.5 cannot predict before round 1
        self._loss = loss

    def update(self, iteration: int) -> None:
        train = self.scored["train"]
        margins = self.scorer.predict(train, output_margin=True, training=True, strict_shape=True)
        gradient, hessian = self._loss.gradients(
            margins if margins.shape[1] > 1 else margins.ravel(),
            labels_of(train),
            train.get_weight(),
        )
        self.scorer.boost(train, iteration, grad=gradient, hess=hessian)


class QuantileBoosting:
    """Lets XGBoost grow each tree, and sets its leaves to quantiles over all the workers' rows.

    Before 3.4, XGBoost sets a leaf of the absolute or quantile loss to the mean of each worker's
    own quantile. A booster's trees cannot be edited, so the model and its margins are kept here.
    """

    def __init__(
        self, model: xgboost.Booster, params: dict[str, Any], matrices: Matrices, weighted: bool
    ) -> None:
        self._matrices, train = matrices, matrices["train"]
        self._alphas = objective_of(params).quantiles(params)  # none for the absolute error
        self._outputs = objective_of(params).output_count(params)
        self._trees_per_output = params.get("num_parallel_tree", 1)
        eta = np.float32(params.get("eta", TREE_DEFAULTS["eta"]))
        self._rate = eta / np.float32(self._trees_per_output)
        self._resources = {"nthread": params["nthread"], "device": params.get("device", "cpu")}
        self._labels = train.get_label().reshape(-1, target_count(params))
        self._integer_weights = integer_weights(train.get_weight()) if weighted else None

        self._forest = Forest(model.reset(), self._outputs, self._trees_per_output)
        self._margins = {channel: self._predict(model, each) for channel, each in matrices.items()}
        self.scored: Matrices = {name: without_features(each) for name, each in matrices.items()}
        self.scorer = xgboost.Booster(params | {"base_score": 0}, [self.scored["train"]]).reset()
        # With another objective, the model grows the same trees and does not refit their leaves.
        self._grower = model
        self._grower.set_param("objective", "reg:squarederror")
        self._share_margins()

    def update(self, iteration: int) -> None:
        residuals = self._labels - self._margins["train"]
        weights = self._matrices["train"].get_weight()
        weights = weights if len(weights) else np.ones(len(residuals), np.float32)
        sampled = slice(None) if weights.all() else weights > 0
        hessian = np.repeat(weights[:, None], self._outputs, axis=1)
        gradient = self._slopes(residuals) * hessian
        self._grower.boost(self._matrices["train"], iteration, grad=gradient, hess=hessian)
        del gradient, hessian, weights
        last_round = self._grower[self._grower.num_boosted_rounds() - 1]
        document = ubjson.loads(last_round.save_raw("ubj"))
        trees = forest_of(document)["trees"]
        for first in range(self._trees_per_output):
            self._refit(document, trees[first :: self._trees_per_output], residuals, sampled)
        self._forest.add_round(self._forest.numbered(trees))
        self._share_margins()

    def _share_margins(self) -> None:
        for channel, matrix in self.scored.items():
            matrix.set_base_margin(self._margins[channel])

    def save_raw(self) -> bytearray:
        return self._forest.save_raw()

    def model(self) -> xgboost.Booster:
        return xgboost.Booster(model_file=self.save_raw())

    def _slopes(self, residuals: Margins) -> Margins:
        """Return XGBoost's gradients for rows of weight 1."""
        if not self._alphas:
            return np.sign(-residuals)
        alphas = np.array(self._alphas, np.float32)
        return np.where(residuals > 0, -alphas, 1 - alphas)

    def _refit(
        self,
        document: Document,
        trees: list[Document],
        residuals: Margins,
        sampled: slice | NDArray[np.bool_],
    ) -> None:
        """Set the leaves of one tree for each output, and add those trees to the margins."""
        weights = None if self._integer_weights is None else self._integer_weights[sampled]
        numbering = xgboost.Booster(self._resources, [], _with_numbered_leaves(document, trees))
        leaves = {
            channel: np.rint(self._predict(numbering, matrix) / _LEAF_NUMBER_SCALE).astype(np.int32)
            for channel, matrix in self._matrices.items()
        }
        alphas = self._alphas or [0.5] * self._outputs
        for output, (tree, alpha) in enumerate(zip(trees, alphas, strict=True)):
            nodes, values = _leaf_nodes(tree), tree["split_conditions"].copy()
            own = leaves["train"][sampled, output], len(nodes), residuals[sampled, output]
            quantiles = leaf_quantiles(*own, weights, alpha)
            steps = np.where(np.isnan(quantiles), values[nodes], quantiles) * self._rate
            values[nodes] = steps
            tree["split_conditions"] = values
            for channel, margins in self._margins.items():
                margins[:, output] += steps[leaves[channel][:, output]]

    def _predict(self, booster: xgboost.Booster, matrix: xgboost.DMatrix) -> Margins:
        margins = booster.predict(matrix, output_margin=True, validate_features=False)
        return np.asarray(margins, np.float32).reshape(-1, self._outputs)


def _leaf_nodes(tree: Document) -> NDArray[np.intp]:
    return np.flatnonzero(tree["left_children"] == -1)


def _with_numbered_leaves(document: Document, trees: list[Document]) -> bytearray:
    """Return a model of one tree for each output, which predicts the number of a row's leaf.

    XGBoost's `pred_leaf` would need the raw rows, and a `QuantileDMatrix` has only their bins.
    """
    forest = forest_of(document)
    forest["trees"] = []
    for number, tree in enumerate(trees):
        nodes, values = _leaf_nodes(tree), tree["split_conditions"].copy()
        values[nodes] = np.arange(len(nodes)) * _LEAF_NUMBER_SCALE
        forest["trees"].append(tree | {"id": number, "split_conditions": values})
    forest["gbtree_model_param"] |= {"num_trees": str(len(trees)), "num_parallel_tree": "1"}
    forest["tree_info"], forest["iteration_indptr"] = list(range(len(trees))), [0, len(trees)]
    return bytearray(ubjson.dumps(document))
