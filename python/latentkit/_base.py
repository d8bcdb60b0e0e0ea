"""What every estimator does as a scikit-learn transformer."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _checks, _native
from ._attributes import Deferred, FittedAttributes
from ._calls import call
from ._catalogue import Description, with_tuples
from ._labels import (
    Names,
    align_rows,
    as_text,
    column_labels,
    column_names,
    component_names,
    row_index,
)
from ._parameters import Request, changed_settings, make_request
from ._tables import Array, Rows, Table, as_numbers, make_table, observations
from ._warnings import warn
from .figure import Figure

T = TypeVar("T")

# A second-moment fit of few cells in this many columns ends before anyone would interrupt it.
_MAX_QUICK_COLUMNS = 100
# So does ICA in this many.
_MAX_QUICK_MIXTURES = 20
# The scores of both are a matrix product, which is as quick on this many cells.
_MAX_QUICK_LINEAR_CELLS = 2**22


class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The base class of all estimators, which are scikit-learn transformers.

    Attributes
    ----------
    n_components_ : int
        The rank k of the fitted model.
    components_ : ndarray of shape (k, d)
        Usually the transposed loadings. For `FastICA` it is the unmixing matrix. For `PCA` it has
        the orthonormal axes, except after a rotation. Supervised estimators do not have this
        attribute.
    loadings_ : DataFrame of shape (d, k)
        The loadings, after any rotation. Supervised estimators do not have this attribute.
    basis_ : DataFrame of shape (d, k)
        An orthonormal basis of the subspace that the loadings span. Supervised estimators do not
        have this attribute.
    tables_ : dict of DataFrame
        Every table of estimates. The keys are the names of the CSV files that `latentkit fit`
        writes. With `bootstrap`, `loadings_low` and `loadings_high` are the limits of the 95%
        intervals. A model from `load` lacks the tables that are computed from the data.
    report_ : dict
        Why the fit stopped, and its statistics, warnings and settings. It has the contents of the
        file `report.json` that `latentkit fit` writes. In a model from `load`, the entries that are
        computed from the data are None.
    n_iter_ : int
        The number of iterations of the fit.
    n_features_in_ : int
        The number of columns of the data.
    feature_names_in_ : ndarray of str
        The names of the columns. It exists only if they are all strings.
    mean_ : ndarray of shape (d,)
        Only for `PCA`: the mean that is subtracted, in the units of the data.
    explained_variance_ : ndarray of shape (k,)
        Only for `PCA`: the variance that each component explains.
    explained_variance_ratio_ : ndarray of shape (k,)
        Only for `PCA`: the proportion of the total variance that each component explains.
    mixing_ : ndarray of shape (d, k)
        Only for `FastICA`: the mixing matrix.
    classes_ : ndarray or list of ndarray
        Only for a supervised estimator that was fitted to classes: the classes in sorted order. It
        is a list if `y` had several columns. The classes are saved with the model.

    Notes
    -----
    The data can be a NumPy array, a pandas or Polars data frame, or a SciPy sparse matrix. NaN,
    null and masked cells are missing values. CSR matrices and C- or Fortran-ordered float64 arrays
    are read without a copy. `PCA` also reads a large float32 array without a copy, and its results
    are then accurate to about six digits.

    An ordered pandas Categorical or a Polars Enum is coded 1, 2, … in its declared order. For a
    column of plain text, give the order as `levels`. The coding is stored in the model.

    When two tables both have labels, such as `X` and `weights`, their rows and columns are matched
    by label. Labels that do not match raise an error. As scikit-learn requires, columns whose
    names are strings must be in the same order in `transform` as in `fit`.

    Attributes such as `tables_` and `report_` are computed when you first read them. For this
    purpose a model keeps a copy of its data. The copy is never saved or pickled, and a pickle also
    omits the tables that describe individual rows or cells.

    No copy is kept if the data is sparse or exceeds 128 MB (1 MB for `PCA` and `VarianceIgnoring`).
    `tables_` then lacks the standard errors. The method `standard_errors` computes them.
    """

    _described: ClassVar[Description]
    n_jobs: int | None
    n_components_: int
    n_features_in_: int
    n_iter_: int
    components_ = Deferred[Array]()
    loadings_ = Deferred[pd.DataFrame]()
    basis_ = Deferred[pd.DataFrame]()
    tables_ = Deferred[dict[str, pd.DataFrame]]()
    report_ = Deferred[dict[str, Any]]()
    # FastICA and PCA have these too, as in scikit-learn.
    mixing_ = Deferred[Array]()
    mean_ = Deferred[Array]()
    explained_variance_ = Deferred[Array]()
    explained_variance_ratio_ = Deferred[Array]()

    def fit(self, X: Any, y: Any = None, *, weights: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The observations, one in each row. NaN marks a missing value.
        y : array-like of shape (n,) or (n, tasks), optional
            The targets, with one column for each prediction task. Supervised estimators require
            them, and the others ignore them. Text, Categoricals and columns of only 0 and 1 are
            treated as classes. Other numbers are classes only if `classes=True` or
            `task="classification"`.
        weights : array-like of shape (n, d), optional
            A weight for each cell of `X`. Only some estimators, such as `WLRA`, accept weights.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._fit(X, y, weights)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, weights: Any = None) -> Array:
        """Fit the model, and return the scores of the same rows.

        Parameters
        ----------
        X, y, weights
            As for `fit`.

        Returns
        -------
        ndarray of shape (n, k)
            The scores. After `set_output(transform="pandas")` they are a data frame.
        """
        return np.asarray(self._fit(X, y, weights, wants_scores=True))

    def transform(self, X: Any, *, weights: Any = None) -> Array:
        """Compute the scores, which are the estimated latent variables of each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The observations, with the columns that the model was fitted to.
        weights : array-like of shape (n, d), optional
            A weight for each cell of `X`.

        Returns
        -------
        ndarray of shape (n, k)
            The scores. They are NaN for a row that cannot be scored.
        """
        return self._evaluate("scores", X, weights)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the names of the columns of the scores.

        Parameters
        ----------
        input_features : array-like of str, optional
            If given, these are checked against the names of the columns that were fitted.

        Returns
        -------
        ndarray of str
            The names c1, c2, ….
        """
        count = len(super().get_feature_names_out(input_features))
        return np.array(component_names(count), dtype=object)

    def figures(
        self, X: Any, colour: Any = None, *, image_width: int | None = None
    ) -> dict[str, Figure]:
        """Make the figures of the fitted model.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The observations whose scores are shown.
        colour : array-like of shape (n,), optional
            A group name or a number for each row, which sets the colour of its point.
        image_width : int, optional
            If each row is an image, its width in pixels. This adds the figure `walk`, which shows
            how the image changes along each latent variable.

        Returns
        -------
        dict of Figure
            The figures by name, such as `loadings`, `scores` and `biplot`. Which ones exist depends
            on the estimator and the rank.
        """
        rows = self._new_rows(X)
        width = _checks.optional_integer("image_width", image_width)
        index = row_index(X)
        named = (rows, as_text(range(rows.values.shape[0]) if index is None else index))
        colour = align_rows(index, "X", colour, "colour")
        colours = None if colour is None else _colours(colour, rows.values.shape[0])
        figures = self._call(
            lambda job: self._model.figures(job, named, colours, width, self._was_loaded), "drawing"
        )
        return {name: Figure(figure) for name, figure in figures}

    def plot(self, X: Any, kind: str = "scores", *, ax: Any = None, colour: Any = None) -> Any:
        """Draw one figure of the fitted model with Matplotlib.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The observations whose scores are shown.
        kind : str, default="scores"
            The name of one of the figures that `figures` returns, such as "loadings" or "biplot".
        ax : Axes or sequence of Axes, optional
            One Matplotlib `Axes` for each panel. By default a new figure is created.
        colour : array-like of shape (n,), optional
            A group name or a number for each row, which sets the colour of its point.

        Returns
        -------
        Axes or ndarray of Axes
            The axes that were drawn on.
        """
        figures = self.figures(X, colour)
        if kind not in figures:
            raise ValueError(
                f"there is no figure {kind!r}; kind must be one of {', '.join(figures)}"
            )
        return figures[kind].plot(ax)

    def standard_errors(self, X: Any, *, weights: Any = None) -> pd.DataFrame:
        """Compute the standard errors of the loadings and of any other parameters.

        `PCA`, `VarianceIgnoring`, `HeteroPCA`, `FastICA` and `Marginal` have standard errors. They
        are usually already in `tables_["standard_errors"]`. You need this method only if the data
        was too large for the model to keep a copy.

        Parameters
        ----------
        X : array-like or data frame of shape (n, d)
            The same observations that the model was fitted to.
        weights : array-like of shape (n, d), optional
            The same weights that the model was fitted with.

        Returns
        -------
        DataFrame
            The standard errors, with one row for each variable.
        """
        rows = self._new_rows(X, weights)
        (table,) = self._call(lambda job: self._model.standard_errors(job, rows), "assessing")
        return self._attributes.frame(table)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the fitted model as a JSON file.

        `latentkit.load` and the command `latentkit transform` can read the file.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced and keeps its permissions. A symbolic
            link is followed.
        """
        self._require_fitted()
        self._model.save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        described = self._described
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = described.takes_missing
        tags.target_tags.required = tags.target_tags.multi_output = described.is_supervised
        # Invalid parameters are for `fit` to refuse.
        with suppress(TypeError, ValueError):
            settings = list(changed_settings(described, vars(self)).items())
            is_discrete = _native.domain_under(described.name, settings) != "real"
            tags.input_tags.positive_only = tags.input_tags.categorical = is_discrete
        return tags

    def _require_fitted(self) -> None:
        # scikit-learn's check computes the tags, so it is called only to raise its error.
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _table(self, X: Any, least_rows: int, has_levels: bool) -> Table:
        """Converts the observations `X`, which must have at least `least_rows` rows.

        With `has_levels` the estimator has ordinal scales, so `X` may hold answers in words.
        """
        absent = _checks.choice("absent", self.absent, "zero", "missing")
        return observations(X, "X", least_rows, absent, has_levels)

    def _targets(self, X: Any, y: Any) -> Table | None:
        """Converts the labels `y` of the rows of `X`. Only a supervised estimator has any."""
        return None

    def _rows(self, X: Any, values: Table, weights: Any) -> Rows:
        """Joins the `values` that were made of `X` with their `weights`, if there are any."""
        rows = Rows(values, as_is=_checks.flag("as_is", self.as_is))
        if weights is not None:
            weights = align_rows(row_index(X), "X", weights, "weights")
            names = column_names(weights, "weights")
            rows.weights = make_table(as_numbers(weights, "weights"), "weights", names)
        return rows

    def _request(self, X: Any, weights: Any) -> tuple[Request, Rows]:
        """Converts the parameters and the data for a fit or a choice of rank."""
        request = make_request(self._described, vars(self))
        return request, self._rows(X, self._table(X, 2, bool(request.levels)), weights)

    def _check_columns(self, X: Any, count: int, reset: bool) -> None:
        """Records the column names of `X` and their `count` if `reset`, and otherwise checks them.

        scikit-learn does this for names that are strings. Names of other types are left for the
        Rust library to match.
        """
        labels = column_labels(X)
        had_text = hasattr(self, "feature_names_in_")
        if labels is None and not had_text and (reset or count == self.n_features_in_):
            self.n_features_in_ = count
            return
        is_text = labels is not None and all(isinstance(label, str) for label in labels)
        if (
            labels is not None
            and not reset
            and self._model.has_names
            and not (is_text and had_text)
        ):
            return
        header = pd.DataFrame(columns=as_text(labels or ())) if is_text else np.empty((0, count))
        validate_data(self, header, skip_check_array=True, reset=reset)

    def _forget_fit(self) -> None:
        """Removes the fitted state, so that a failed fit leaves no earlier model behind."""
        parameters = {setting.parameter for setting in self._described.settings}
        for name in list(vars(self)):
            if name in ("_model", "_attributes") or (name.endswith("_") and name not in parameters):
                delattr(self, name)

    def _fit(
        self, X: Any, y: Any, weights: Any, wants_scores: bool = False, covariance: bool = False
    ) -> Array | None:
        """Replaces any earlier fit by one to `X`, and raises the fit's warnings.

        With `covariance`, `X` is a covariance matrix. It returns the scores if `wants_scores`,
        and otherwise None.
        """
        self._forget_fit()
        request, rows = self._request(X, weights)
        request.covariance = covariance
        rows.targets = self._targets(X, y)
        self._check_columns(X, rows.values.shape[1], reset=True)
        is_quick = self._fits_quickly(rows) and not (request.bootstrap or request.refits)
        fitted = self._call(
            lambda job: _native.fit(job, request, rows, wants_scores), "fitting", is_quick
        )

        model = fitted["model"]
        threads = _checks.threads(self.n_jobs)
        self._attributes = FittedAttributes(model, column_labels(X), row_index(X), threads)
        self._was_loaded = False
        self._set_model(model)
        for kind, message in fitted["warnings"]:
            warn(kind, [message])
        return fitted["scores"]

    def _set_model(self, model: _native.Model) -> None:
        """Makes this a fitted estimator, and sets the attributes that cost nothing to compute."""
        self._model = model
        self.n_components_ = self._n_features_out = model.rank
        self.n_iter_ = model.iterations

    @classmethod
    def _from_model(cls, model: _native.Model) -> Self:
        """The fitted estimator for a loaded `model`, with the parameters that would repeat its fit."""
        self = cls()
        stored = json.loads(model.parameters())
        parameters = stored["parameters"]
        for setting in cls._described.settings:
            parameters[setting.parameter] = with_tuples(stored["settings"][setting.name])
        self.set_params(**{name: parameters[name] for name in vars(self).keys() & parameters})

        self._attributes = FittedAttributes(model)
        # Its user has not seen the warnings of the fit, so they are repeated when rows are scored.
        self._was_loaded = True
        self._set_model(model)
        self.n_features_in_ = len(model.columns)
        if model.has_names and model.name_type == "text":
            self.feature_names_in_ = np.array(model.columns, dtype=object)
        return self

    def _new_rows(self, X: Any, weights: Any = None) -> Rows:
        """Converts rows that the fitted model is to score."""
        self._require_fitted()
        values = self._table(X, 1, self._model.has_levels)
        self._check_columns(X, values.shape[1], reset=False)
        if values.names is None and self._model.has_names:
            # The columns go by position, so weights that have names are matched to the model's.
            values.names = Names(self._model.columns, self._model.name_type)
        return self._rows(X, values, weights)

    def _call(self, work: Callable[[_native.Job], T], activity: str, is_quick: bool = False) -> T:
        """Runs `work` in the library, on this estimator's number of threads."""
        return call(work, activity, _checks.threads(self.n_jobs), is_quick=is_quick)

    def _fits_quickly(self, rows: Rows) -> bool:
        """Whether one fit to `rows` ends before anyone would interrupt it."""
        columns = rows.values.shape[1]
        if self._described.name == "fastica":
            return rows.are_few() and columns <= _MAX_QUICK_MIXTURES
        return self._described.takes_covariance and rows.are_few() and columns <= _MAX_QUICK_COLUMNS

    def _scores_quickly(self, rows: Rows) -> bool:
        """Whether scoring `rows` ends before anyone would interrupt it."""
        n, d = rows.values.shape
        is_linear = self._described.takes_covariance or self._described.name == "fastica"
        return rows.are_few() or (is_linear and n * d <= _MAX_QUICK_LINEAR_CELLS)

    def _evaluate(self, quantity: str, X: Any, weights: Any = None) -> Array:
        """Computes the "scores", the "fitted" values or the "predictions" of the rows of `X`."""
        rows = self._new_rows(X, weights)
        return self._call(
            lambda job: self._model.evaluate(job, quantity, rows, self._was_loaded),
            "scoring",
            is_quick=self._scores_quickly(rows),
        )


def _colours(colour: Any, rows: int) -> tuple[str, list[Any]]:
    """The name of the variable `colour`, and its values as numbers or as words."""
    name = str(getattr(colour, "name", None) or "colour")
    series = pd.Series(colour if isinstance(colour, pd.Series) else list(colour))
    if len(series) != rows:
        raise ValueError(f"colour has {len(series)} values, but X has {rows} rows")
    if series.dtype.kind in "iuf":
        return name, series.to_numpy(np.float64, na_value=np.nan).tolist()
    return name, [None if pd.isna(word) else str(word) for word in series]
