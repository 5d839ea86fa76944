"""`Classifier` and `Regressor`: `train` and `Model` under scikit-learn's conventions."""

from inspect import Parameter, Signature
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ...common.errors import Refused
from ...config.arrays import Arrays, is_data_frame
from ...config.options import check_names
from ...data.readers.names import default_label_names, default_names
from . import parameters
from .notices import shown_once
from .training import train_model

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import assert_all_finite, check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "Classifier and Regressor require scikit-learn 1.6 or newer. "
        'In a clone of gbdtlaunch, run: pip install ".[sklearn]"'
    ) from error


class InvalidInput(Refused, ValueError):
    """A refusal of the kind for which scikit-learn expects a ValueError."""


class _Estimator(BaseEstimator):  # type: ignore[misc]
    _parameters: ClassVar[list[str]]

    def __init__(self, **given: Any) -> None:
        check_names(given, self._parameters)
        for name in self._parameters:
            setattr(self, name, given.get(name))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An estimator that was pickled before an option was added has not set it."""
        super().__setstate__(dict.fromkeys(self._parameters) | state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the gain of all splits, in the order of X."""
        check_is_fitted(self)
        gains = self.model_.importance().set_index("feature")["gain"]
        if self._is_sparse:  # the elements of one column, whose names end in their positions
            gains.index = [f"f{name.rpartition('_')[2]}" for name in gains.index]
        found: NDArray[np.float64] = gains.reindex(self._columns, fill_value=0).to_numpy(np.float64)
        return found / (found.sum() or 1)

    def _check_fit(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        self.__dict__.pop("model_", None)  # if this fit fails, the last model must not answer
        X = self._check_features(X, reset=True)
        if y is None:
            cause = "fit requires y to be passed, but the target y is None"
            raise InvalidInput(cause, "y", "Pass the labels.")
        y = _labels(y)
        if pd.isna(y).any():
            raise InvalidInput("it has missing labels (NaN)", "y", "Leave those rows out.")
        assert_all_finite(y, input_name="y")
        check_consistent_length(X, y)
        if sample_weight is None:
            return X, y, None
        weights = np.asarray(sample_weight, np.float64)
        if weights.shape != (len(y),) or not weights.any():
            cause = "each row needs one weight, and they cannot all be zero"
            raise InvalidInput(cause, "sample_weight", f"Pass {len(y):,} weights, or None.")
        return X, y, weights

    def _check_features(self, X: Any, reset: bool) -> Any:
        """A frame keeps its types, so that its categories and dates are read as `train` does."""
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=is_data_frame(X),
            accept_sparse="csr",
            ensure_all_finite="allow-nan",
        )

    def _train(self, X: Any, y: Any, weights: Any, options: dict[str, Any]) -> Self:
        self._is_sparse = sparse.issparse(X)
        self._columns = list(getattr(self, "feature_names_in_", default_names(X.shape[1])))
        labels = list(map(self._unused, default_label_names(y[0].size)))
        options["label"] = labels if y.ndim == 2 else labels[0]
        beside = pd.DataFrame(y, columns=labels)
        if weights is not None:
            options["weight"] = self._unused("weight")
            beside[options["weight"]] = weights
        if isinstance(held_out := options.get("validation"), tuple):
            if (held_labels := _labels(held_out[1])).shape[1:] != y.shape[1:]:
                cause = f"its y has the shape {held_labels.shape}, and fit's has {y.shape}"
                raise InvalidInput(cause, "validation", "Give both the same labels.")
            its = pd.DataFrame(self._encode(held_labels), columns=labels)
            if weights is not None:
                its[options["weight"]] = 1.0
            options["validation"] = self._table(self._check_features(held_out[0], False), its)
        elif not isinstance(held_out, float | None):
            raise InvalidInput("it must be a fraction or (X, y)", "validation", "Try 0.2.")
        self.model_, self.notices_ = train_model(self._table(X, beside), options)
        return self

    def _unused(self, name: str) -> str:
        return self._unused(f"{name}_") if name in self._columns else name

    def _encode(self, y: NDArray[Any]) -> NDArray[Any]:
        """The labels as `train` gets them."""
        return y.astype(np.float64)

    def _table(self, X: Any, beside: Any = None) -> Any:
        """X in the form that the model is trained on. Rows and columns count by position."""
        if self._is_sparse:
            matrix = sparse.csr_array(X, copy=True)
            matrix.eliminate_zeros()  # to scikit-learn, a stored zero is the same as an absent one
            return matrix if beside is None else (matrix, beside)
        if sparse.issparse(X):
            X = X.toarray()
        elif isinstance(X, pd.DataFrame):
            X = X.set_axis(self._columns, axis=1).reset_index(drop=True)
        elif is_data_frame(X):
            X = X.rename(dict(zip(X.columns, self._columns, strict=True)))
        return Arrays(X, beside, names=tuple(self._columns))

    def _predictions(self, X: Any) -> Any:
        check_is_fitted(self)
        table = self._table(self._check_features(X, reset=False))
        with shown_once():
            return self.model_.predict(table).to_polars()

    def _options(self) -> dict[str, Any]:
        return parameters.options_of({name: getattr(self, name) for name in self._parameters})


def _labels(y: Any) -> NDArray[Any]:
    """A label for each row, or a column for each of several targets."""
    labels = np.asarray(y.toarray() if sparse.issparse(y) else y)
    return labels if labels.ndim == 2 and labels.shape[1] > 1 else column_or_1d(labels)


def _signature(names: list[str]) -> Signature:
    """scikit-learn finds an estimator's parameters in the signature of its `__init__`."""
    keywords = [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in names]
    return Signature([Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *keywords])


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn classifier. It takes the options of `train`, and XGBoost's hyperparameters.

    The positive one of two classes is `classes_[1]`, unless `positive` names the other. A `y`
    of several columns must have two classes in each.

    Attributes:
        classes_: The labels, sorted; for several targets, a list of each one's.
        model_: The Model. Its classes are positions in `classes_`.
        notices_: What `train` noted about this fit.

    Example:
        >>> chances = gbdtlaunch.Classifier(rounds=50, max_depth=4).fit(X, y).predict_proba(X)
    """

    _parameters = parameters.OF_CLASSIFIER
    classes_: Any

    def __init__(self, **given: Any) -> None:
        super().__init__(**given)

    __init__.__signature__ = _signature(_parameters)  # type: ignore[attr-defined]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on an array, a sparse matrix or a frame."""
        X, y, weights = self._check_fit(X, y, sample_weight)
        if y.ndim == 2:
            return self._fit_several(X, y, weights)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(np.unique(codes if weights is None else codes[weights != 0])) < 2:
            cause = "the rows have only one class, so there is nothing to learn"
            raise InvalidInput(cause, "y", "Give rows of two classes or more.")
        options = self._options()
        is_softmax = str(options.get("params", {}).get("objective")).startswith("multi:")
        options["task"] = "multiclass" if is_softmax or len(self.classes_) > 2 else "binary"
        if "positive" in options:
            options["positive"] = int(self._encode(np.array([options["positive"]]))[0])
        return self._train(X, codes, weights, options)

    def _fit_several(self, X: Any, y: NDArray[Any], weights: Any) -> Self:
        self.classes_ = [np.unique(column) for column in y.T]
        for number, classes in enumerate(self.classes_):
            if len(classes) != 2:
                cause = f"each column must have two classes, and column {number} has {len(classes)}"
                raise InvalidInput(cause, "y", "Use scikit-learn's MultiOutputClassifier.")
        options = self._options() | {"task": "binary"}
        if "positive" in options:
            named = np.resize(np.array(options["positive"], object), (1, y.shape[1]))
            options["positive"] = self._encode(named)[0].tolist()
        return self._train(X, self._encode(y), weights, options)

    def _encode(self, y: NDArray[Any]) -> NDArray[Any]:
        if y.ndim == 2:
            return np.column_stack(list(map(_codes, y.T, self.classes_)))
        return _codes(y, self.classes_)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class, or with `threshold` the class that it decides."""
        found = self._predictions(X)
        if isinstance(self.classes_, list):
            pairs = zip(self.classes_, found.get_columns(), strict=False)
            return np.column_stack([classes[codes.to_numpy()] for classes, codes in pairs])
        codes = found["prediction"].to_numpy()
        labels: NDArray[Any] = self.classes_[codes]
        return labels

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """A column of probabilities for each of `classes_`, or for each target's second class."""
        found = self._predictions(X)
        if isinstance(self.classes_, list):
            positive = found[:, len(self.classes_) :].to_numpy()
            is_second = np.array([each[1] == 1 for each in self.model_.classes or ()])
            return np.asarray(np.where(is_second, positive, 1 - positive), np.float32)
        probabilities = np.zeros((len(found), len(self.classes_)), np.float32)
        for code in self.model_.classes or ():  # it lacks a class whose rows all had weight 0
            probabilities[:, int(code)] = found[f"probability_{code}"].to_numpy()
        return probabilities


def _codes(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[Any]:
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    try:
        return np.array([code_of[label] for label in labels.tolist()])
    except KeyError as error:
        remedy = "Give `validation` and `positive` only classes that y has."
        raise InvalidInput(f"there is no class {error}", "y", remedy) from None


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn regressor. It takes the options of `train`, and XGBoost's hyperparameters.

    Attributes:
        model_: The Model.
        notices_: What `train` noted about this fit.

    Example:
        >>> counts = gbdtlaunch.Regressor(objective="count:poisson").fit(X, y).predict(X)
    """

    _parameters = parameters.OF_REGRESSOR

    def __init__(self, **given: Any) -> None:
        super().__init__(**given)

    __init__.__signature__ = _signature(_parameters)  # type: ignore[attr-defined]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on an array, a sparse matrix or a frame."""
        X, y, weights = self._check_fit(X, y, sample_weight)
        options = self._options()
        options["task"] = "ranking" if "group" in options else "regression"
        return self._train(X, self._encode(y), weights, options)

    def predict(self, X: Any) -> NDArray[np.floating[Any]]:
        """A value for each row, or with several targets or quantiles a column for each."""
        values: NDArray[np.float32] = self._predictions(X).to_numpy(writable=True)
        if len(self.model_.labels) > 1:
            return values.astype(np.float64)  # which scikit-learn requires of several targets
        return values[:, 0] if values.shape[1] == 1 else values
