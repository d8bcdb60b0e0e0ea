"""Labels in and out of the supervised estimators."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from . import _checks, _native
from ._base import Estimator
from ._frames import Labels
from ._tables import Array, Table, dimensions, is_polars, numbers_of, require_same_rows, table_of


@dataclass
class Label:
    """One column of y, and its classes if it has any."""

    name: str
    classes: NDArray[Any] | None = None

    def tasks(self) -> list[str]:
        """The library's columns for it, named as the command line names them."""
        if self.classes is None:
            return [self.name]
        levels = [0, 1] if self.classes.tolist() == [0, 1] else self.classes
        return _native.class_tasks(self.name, [str(level) for level in levels])


def _columns_of(y: Any) -> pd.DataFrame:
    if is_polars(y):
        return pd.DataFrame(y.to_dict(as_series=False))
    if isinstance(y, pd.Series):
        return y.to_frame("y" if y.name is None else y.name)
    if isinstance(y, pd.DataFrame):
        return y
    values = np.asarray(y)
    if values.ndim not in (1, 2):
        raise ValueError(f"y must have 1 or 2 dimensions, and has {values.ndim}")
    names = ["y"] if values.ndim == 1 else [f"y{j + 1}" for j in range(values.shape[1])]
    return pd.DataFrame(values.reshape(len(values), len(names)), columns=names).infer_objects()


def _coded(column: pd.Series, are_classes: bool) -> tuple[Label, Array]:
    name = str(column.name)
    if column.dtype.kind in "iufcmM" and not (are_classes or column.isin([0, 1]).all()):
        return Label(name), numbers_of(column.to_frame(), "y")
    codes, classes = pd.factorize(column, sort=True)
    if not 2 <= len(classes) <= _native.MOST_CLASSES:
        found = f"{len(classes)} class{'' if len(classes) == 1 else 'es'}"
        raise ValueError(
            f"y, column {name!r}: it has {found}, and needs 2 to {_native.MOST_CLASSES}"
        )
    indicators = np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(classes)))
    label = Label(name, np.asarray(classes))
    return label, indicators[:, -len(label.tasks()) :]


def _stored_labels(tasks: list[str], classifies: bool) -> list[Label]:
    """What a model's tasks tell of its labels. Of two classes it knows only 0 and 1."""
    if not classifies:
        return [Label(task) for task in tasks]
    labels = []
    for name, group in groupby(tasks, key=lambda task: task.partition("=")[0]):
        own = list(group)
        if len(own) <= 2:
            labels += [Label(task, np.array([0, 1])) for task in own]
            continue
        words = pd.Series([task.partition("=")[2] for task in own])
        numbers = pd.to_numeric(words, errors="coerce")
        labels.append(Label(name, np.asarray(words if numbers.isna().any() else numbers)))
    return labels


class Supervised(Estimator):
    """An estimator that learns from `y`: one column a task, all numbers or all classes."""

    def predict(self, X: Any) -> NDArray[Any]:
        """The labels of the rows of `X`: their means, or their likeliest classes."""
        if not self._classifies():
            predicted = self._answer("labels", X)
        else:
            columns = []
            for label, chances in zip(self._labels, self._chances(X), strict=True):
                if np.isnan(chances).any():
                    row = np.flatnonzero(np.isnan(chances[:, 0]))[0]
                    raise ValueError(f"X, row {row}: it cannot be scored, so it has no class")
                columns.append(np.asarray(label.classes)[chances.argmax(axis=1)])
            predicted = pd.DataFrame(dict(enumerate(columns))).to_numpy(copy=True)
        return predicted[:, 0] if self._is_vector else predicted

    @available_if(lambda self: not self.__sklearn_is_fitted__() or self._classifies())  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array | list[Array]:
        """The chance of each of `classes_` in each row of `X`; a list if `y` had several columns."""
        chances = self._chances(X)
        return chances[0] if len(chances) == 1 else chances

    def score(self, X: Any, y: Any) -> float:
        """The mean over the columns of `y` of R², or of the accuracy for classes."""
        require_same_rows(X, y, "y")
        predicted, truth = self.predict(X), _columns_of(y).to_numpy()
        predicted = predicted.reshape(len(predicted), -1)
        if truth.shape != predicted.shape:
            raise ValueError(f"y has shape {truth.shape}, and {predicted.shape} is needed")
        if not self._classifies():
            return float(r2_score(truth, predicted))
        for label, column in zip(self._labels, truth.T, strict=True):
            if not pd.Series(column).isin(list(np.asarray(label.classes))).any():
                raise ValueError(f"y has none of the classes of {label.name!r}: {label.classes}")
        return float(np.mean(truth == predicted))

    def _classifies(self) -> bool:
        return self.__sklearn_is_fitted__() and bool(self._facts["classifies"])

    def _chances(self, X: Any) -> list[Array]:
        predicted = self._answer("labels", X)
        ends = np.cumsum([len(label.tasks()) for label in self._labels])
        parts = np.split(predicted, ends[:-1], axis=1)
        return [np.hstack([1 - part, part]) if part.shape[1] == 1 else part for part in parts]

    def _targets(self, X: Any, y: Any) -> Table:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        require_same_rows(X, y, "y")
        are_classes, columns = _checks.flag("classes", self.classes), _columns_of(y)
        if columns.empty:
            raise ValueError(f"y is empty: its shape is {columns.shape}")
        coded = [_coded(column, are_classes) for _, column in columns.items()]
        self._labels, self._is_vector = [label for label, _ in coded], dimensions(y) == 1
        tasks = [task for label in self._labels for task in label.tasks()]
        return table_of(np.hstack([values for _, values in coded]), "y", tasks)

    def _adopt(self, model: _native.Model) -> Labels:
        labels = super()._adopt(model)
        if not hasattr(self, "_labels"):
            self._labels = _stored_labels(self._facts["tasks"], self._classifies())
            self._is_vector = len(self._labels) == 1
        if self._classifies():
            classes = [label.classes for label in self._labels]
            self.classes_ = classes[0] if len(classes) == 1 else classes
        return labels
