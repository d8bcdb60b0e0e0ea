"""Targets in and predictions out of the supervised estimators."""

from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import r2_score
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from . import _checks, _native
from ._base import Estimator
from ._labels import (
    Coding,
    Names,
    align_columns,
    align_rows,
    as_text,
    column_names,
    is_polars,
    label_type_name,
    parse_labels,
    row_index,
)
from ._tables import Array, Table, as_numbers, dimensions, make_table


@dataclass
class Target:
    """One column of y, as the model stores it."""

    name: str
    tasks: int
    """How many of the library's columns stand for it."""
    classes: NDArray[Any]
    """Empty for a column of numbers."""


def _default_names(count: int, is_vector: bool) -> list[str]:
    """The names for the `count` columns of an unnamed `y`: "y" for a vector, or else y1, y2, …."""
    return ["y"] if is_vector else [f"y{j + 1}" for j in range(count)]


def _as_frame(y: Any) -> pd.DataFrame:
    """Converts `y` to a frame, in which a missing label is NaN or None."""
    if is_polars(y, "Series"):
        y = y.to_frame(y.name or "y")
    if is_polars(y):
        return pd.DataFrame(y.to_dict(as_series=False))
    if isinstance(y, pd.Categorical):
        y = pd.Series(y)
    if isinstance(y, pd.Series):
        return y.to_frame("y" if y.name is None else y.name)
    if isinstance(y, pd.DataFrame):
        return y
    # NumPy would spell a NaN among words as the word "nan".
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if np.ma.is_masked(y):
        values = np.where(np.ma.getmaskarray(y), np.nan, values.astype(object))
    if values.ndim not in (1, 2):
        raise ValueError(f"y must have 1 or 2 dimensions, but it has {values.ndim}")
    names = _default_names(values.shape[-1], values.ndim == 1)
    return pd.DataFrame(values.reshape(len(values), len(names)), columns=names).infer_objects()


def _holds_numbers(column: pd.Series) -> bool:
    """Whether `column` holds numbers other than booleans.

    Dates count as numbers here, so that they are later refused and not taken for classes.
    """
    if column.dtype != object:
        return column.dtype.kind in "iufcmM"
    return all(
        isinstance(label, Real | Decimal) and not isinstance(label, bool)
        for label in column.dropna()
    )


def _encode_classes(column: pd.Series) -> tuple[NDArray[Any], Array]:
    """The classes, sorted as scikit-learn's metrics assume, and each row's class from 1."""
    is_known = column.notna().to_numpy()
    labels = np.asarray(column[is_known].infer_objects())
    cells = np.full(len(column), np.nan)
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError(f"y, column {column.name!r}: an infinite value cannot be a class label")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        cause = "Unknown label type: the labels have mixed types that cannot be sorted"
        raise ValueError(f"y, column {column.name!r}: {cause}") from None
    cells[is_known] = codes + 1
    return classes, cells


class Supervised(Estimator):
    """An estimator that learns its latent variables by predicting the targets `y`.

    Each column of `y` is one prediction task. The columns must be all numeric or all classes.

    scikit-learn treats the estimator as a classifier if `classes=True` or `task="classification"`,
    or once it has been fitted to classes. Otherwise it treats it as a regressor.
    """

    classes: bool

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the targets.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The observations, with the columns that the model was fitted to.

        Returns
        -------
        ndarray of shape (n,) or (n, tasks)
            The predicted mean of each numeric target, or the most probable class.
        """
        if not self._classifies():
            predicted = self._evaluate("predictions", X)
        else:
            columns = []
            for probabilities, target in zip(
                self._probabilities(X), self._stored_targets, strict=True
            ):
                if np.isnan(probabilities).any():
                    row = np.flatnonzero(np.isnan(probabilities[:, 0]))[0]
                    raise ValueError(
                        f"X, row {row}: the row cannot be scored, so its class cannot be predicted"
                    )
                columns.append(target.classes[probabilities.argmax(axis=1)])
            has_mixed_types = len({column.dtype for column in columns}) > 1
            predicted = np.stack(columns, axis=1, dtype=object if has_mixed_types else None)
        return predicted[:, 0] if self._is_vector else predicted

    @available_if(lambda self: self._may_classify())  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array | list[Array]:
        """Predict the probability of each class. A regressor does not have this method.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The observations, with the columns that the model was fitted to.

        Returns
        -------
        ndarray of shape (n, classes), or a list of them
            The probabilities, in the order of `classes_`. If `y` had several columns, the result is
            a list with one array for each.
        """
        probabilities = self._probabilities(X)
        return probabilities[0] if len(probabilities) == 1 else probabilities

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the R² of the predictions, or their accuracy if the targets are classes.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The observations, with the columns that the model was fitted to.
        y : array-like of shape (n,) or (n, tasks)
            The true targets. None of them may be missing.
        sample_weight : array-like of shape (n,), optional
            A weight for each row.

        Returns
        -------
        float
            The R² or the accuracy, averaged over the columns of `y`.
        """
        predicted = self.predict(X)
        predicted = predicted.reshape(len(predicted), -1)
        y = align_rows(row_index(X), "X", y, "y")
        weights = align_rows(row_index(X), "X", sample_weight, "sample_weight")
        names = [target.name for target in self._stored_targets]
        is_named = self._has_target_names and len(names) > 1
        truth = _as_frame(align_columns(names if is_named else None, y, "y"))
        if truth.shape != predicted.shape:
            raise ValueError(f"y has shape {truth.shape}, but it must have shape {predicted.shape}")
        if truth.isna().any(axis=None):
            row = np.flatnonzero(truth.isna().any(axis=1))[0]
            raise ValueError(
                f"y, row {row}: the target is missing (NaN); remove the row before calling `score`"
            )
        if not self._classifies():
            return float(r2_score(as_numbers(truth, "y"), predicted, sample_weight=weights))
        for target, (_, column) in zip(self._stored_targets, truth.items(), strict=True):
            if not column.isin(list(target.classes)).any():
                raise ValueError(
                    f"y contains none of the fitted classes of {target.name!r}: {target.classes}. "
                    "In cross-validation, pass classes=True to get stratified folds"
                )
        is_right = truth.to_numpy(object) == predicted.astype(object)
        return float(np.average(is_right.mean(axis=1), weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self._classifies():
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        else:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        return tags

    def _declares_classes(self) -> bool:
        """Whether the parameters say that `y` holds classes."""
        # Invalid parameters are for `fit` to refuse, so these comparisons must not fail.
        is_flagged = isinstance(self.classes, bool | np.bool_) and bool(self.classes)
        return is_flagged or str(self.task) == "classification"

    def _classifies(self) -> bool:
        """Whether the fitted model is a classifier, or before a fit, whether that is declared."""
        if self.__sklearn_is_fitted__():
            return self._model.classifies
        return self._declares_classes()

    def _may_classify(self) -> bool:
        """Like `_classifies`, but true before a fit unless regression is declared."""
        if self.__sklearn_is_fitted__():
            return self._classifies()
        return str(self.task) != "regression"

    def _probabilities(self, X: Any) -> list[Array]:
        """For each column of `y`, the n × classes probabilities of the rows of `X`."""
        predicted = self._evaluate("predictions", X)
        ends = np.cumsum([target.tasks for target in self._stored_targets])
        parts = np.split(predicted, ends[:-1], axis=1)
        return [np.hstack([1 - part, part]) if part.shape[1] == 1 else part for part in parts]

    def _targets(self, X: Any, y: Any) -> Table:
        """Converts `y` to a table, and records its classes and its shape for `predict`.

        A column is coded as classes if it is not numeric, if the parameters declare classes, or
        if it holds only 0 and 1 and regression is not declared.
        """
        if y is None:
            # scikit-learn's checks look for this wording.
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        _checks.flag("classes", self.classes)
        columns = _as_frame(align_rows(row_index(X), "X", y, "y"))
        names = column_names(columns, "y")
        if names is None or columns.empty:
            raise ValueError(f"y is empty: its shape is {columns.shape}")
        values = np.empty(columns.shape)
        codings = []
        given_classes = {}
        for j, (_, column) in enumerate(columns.items()):
            is_binary = column.dtype.kind in "iuf" and column.dropna().isin([0, 1]).all()
            is_binary = is_binary and self._may_classify()
            if _holds_numbers(column) and not (self._declares_classes() or is_binary):
                values[:, j] = as_numbers(column.to_frame(), "y")[:, 0]
                continue
            classes, values[:, j] = _encode_classes(column)
            codings.append(Coding(j, as_text(classes), True, label_type_name(classes)))
            given_classes[names.labels[j]] = classes
        self._given_classes = given_classes
        self._is_vector = dimensions(y) == 1
        self._has_target_names = column_names(y, "y") is not None
        return make_table(values, "y", Names(names.labels, "text"), codings=codings)

    def _set_model(self, model: _native.Model) -> None:
        """Also sets the stored targets and `classes_`, and the parameter `classes` if loaded."""
        super()._set_model(model)
        # A loaded model knows its classes as text and by their type, and a fitted one as they came.
        given = vars(self).get("_given_classes", {})
        self._stored_targets = []
        for target in model.targets:
            classes = np.array(parse_labels(target["classes"], target["label_type"]))
            name = target["name"]
            self._stored_targets.append(Target(name, target["tasks"], given.get(name, classes)))
        if self._was_loaded:
            names = [target.name for target in self._stored_targets]
            self._is_vector = len(names) == 1
            self._has_target_names = names != _default_names(len(names), self._is_vector)
        if self._classifies():
            all_classes = [target.classes for target in self._stored_targets]
            self.classes_ = all_classes[0] if len(all_classes) == 1 else all_classes
        if self._was_loaded:
            # A refit needs `classes=True` to take numbers other than 0 and 1 for classes again.
            self.classes = any(
                target.classes.dtype.kind in "iuf" and not np.isin(target.classes, [0, 1]).all()
                for target in self._stored_targets
            )
