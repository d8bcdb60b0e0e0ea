"""What every estimator does as a scikit-learn transformer."""

import json
import os
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _checks, _native
from ._calls import call, python_errors
from ._catalogue import Description, frozen
from ._frames import Labels, component_names
from ._labels import Names, as_text, column_labels, index_of, names_of, rows_like
from ._messages import in_python_words, warn
from ._parameters import Recipe, changed_settings, recipe_of
from ._tables import Array, Rows, Table, numbers_of, observations, require_complete, table_of
from .figure import Figure

# Those whose namesakes in scikit-learn keep every component unless told otherwise.
_KEEP_ALL = ("pca", "fastica")


class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The base of latentkit's estimators.

    Attributes
    ----------
    n_components_ : int
        The rank, k.
    components_ : ndarray of shape (k, d)
        The orthonormal axes of unrotated PCA, the unmixing matrix of FastICA, and otherwise the
        transposed loadings. A supervised estimator has none, and no loadings or basis.
    loadings_, basis_ : DataFrame of shape (d, k)
        The loadings, rotated if that was asked, and an orthonormal basis of their span.
    tables_ : dict of DataFrame
        Every estimate, under the names of the command line's files, and a bootstrap's `loadings_low`
        and `loadings_high`. A loaded model lacks those that need the data, and a pickled one those
        of single rows and cells.
    report_ : dict
        How the fit ended, its statistics, warnings and settings, as in `report.json`. In a loaded
        model, what needs the data is None.
    """

    _described: ClassVar[Description]
    n_jobs: int | None
    n_components_: int
    n_features_in_: int
    n_iter_: int
    components_: Array
    loadings_: pd.DataFrame
    basis_: pd.DataFrame
    tables_: dict[str, pd.DataFrame]
    report_: dict[str, Any]

    def fit(self, X: Any, y: Any = None, *, weights: Any = None) -> Self:
        """Fits the rows of `X`: an array, a data frame or a sparse matrix. NaN is a missing cell.

        Only the supervised estimators use `y`. `weights` has one for each cell of `X`.
        """
        self._fit(X, y, weights)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, weights: Any = None) -> Array:
        """Fits `X` and returns its n × k scores."""
        return np.asarray(self._fit(X, y, weights, wants_scores=True))

    def transform(self, X: Any, *, weights: Any = None) -> Array:
        """The n × k scores of the rows of `X`. A row that cannot be scored is NaN."""
        return self._answer("scores", X, weights)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of the scores: c1, c2, …."""
        count = len(super().get_feature_names_out(input_features))
        return np.array(component_names(count), dtype=object)

    def figures(
        self, X: Any, colour: Any = None, *, image_width: int | None = None
    ) -> dict[str, Figure]:
        """The figures of the fit by name, such as `loadings` and the `scores` of `X`.

        `colour` has a word or a number for each row. If the rows are images of `image_width`
        pixels across, there is also a `walk` along each latent.
        """
        rows, width = self._new_rows(X, None), _checks.optional_whole("image_width", image_width)
        colour = rows_like(index_of(X), "X", colour, "colour")
        colours = None if colour is None else _colours(colour, rows.values.shape[0])
        drawn = self._ask(lambda job: self._model.figures(job, rows, colours, width), "drawing")
        return {name: Figure(figure.render) for name, figure in drawn}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model, which `latentkit.load` and `latentkit transform` read."""
        check_is_fitted(self)
        with python_errors():
            self._model.save(path)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "tables_" in state:
            # A pickle is shared, and these tables hold the rows' ids and values.
            private = state.get("_row_tables", ())
            state["tables_"] = {n: table for n, table in self.tables_.items() if n not in private}
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags, described = super().__sklearn_tags__(), self._described
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, described.takes_missing
        # Wrong parameters are for `fit` to refuse.
        with suppress(TypeError, ValueError):
            tags.input_tags.positive_only = tags.input_tags.categorical = self._domain() != "real"
        tags.target_tags.required = tags.target_tags.multi_output = described.is_supervised
        return tags

    def _domain(self) -> str:
        settings = json.dumps(changed_settings(self._described, self.get_params()))
        with python_errors():
            return _native.domain_under(self._described.name, settings)

    def _table(self, X: Any, least_rows: int, has_levels: bool) -> Table:
        absent = _checks.choice("absent", self.absent, "zero", "missing")
        return observations(X, "X", least_rows, absent, has_levels)

    def _rows(self, X: Any, values: Table, weights: Any) -> Rows:
        if weights is None:
            return Rows(values)
        if not self._described.takes_weights:
            raise ValueError(f"{type(self).__name__} does not take weights")
        weights = rows_like(index_of(X), "X", weights, "weights")
        names = names_of(weights, "weights")
        return Rows(values, table_of(numbers_of(weights, "weights"), "weights", names))

    def _request(self, X: Any, weights: Any) -> tuple[Recipe, Rows]:
        recipe = recipe_of(self._described, self.get_params())
        self._domain()
        return recipe, self._rows(X, self._table(X, 2, bool(recipe.levels)), weights)

    def _check_columns(self, X: Any, count: int, reset: bool) -> None:
        """Sets or checks the names and the number of the columns, as scikit-learn does.

        It knows only labels that are text. The library matches all others.
        """
        labels = column_labels(X)
        is_text = labels is not None and all(isinstance(label, str) for label in labels)
        if labels is not None and not reset:
            had_text = hasattr(self, "feature_names_in_")
            if self._facts["has_names"] and not (is_text and had_text):
                return
        header = pd.DataFrame(columns=as_text(labels or ())) if is_text else np.empty((0, count))
        validate_data(self, header, skip_check_array=True, reset=reset)

    def _targets(self, X: Any, y: Any) -> Table | None:
        return None

    def _fit(
        self, X: Any, y: Any, weights: Any, wants_scores: bool = False, covariance: bool = False
    ) -> Array | None:
        # A fit that fails must not leave an earlier model under the new data's names.
        for name in [n for n in vars(self) if n == "_model" or n.endswith("_") and n != "lambda_"]:
            delattr(self, name)
        (recipe, rows), described = self._request(X, weights), self._described
        recipe.covariance, rows.targets = covariance, self._targets(X, y)
        self._check_columns(X, rows.values.shape[1], reset=True)
        if recipe.rank is None and not described.is_supervised and described.name not in _KEEP_ALL:
            recipe.rank = 1
            warn("Guess", ["n_components is unset, so it is 1; `choose_rank` helps to choose it"])
        model, report, warnings, tables, scores = call(
            lambda job: _native.fit(job, recipe, rows, wants_scores),
            "fitting",
            _checks.threads(self.n_jobs),
            rank=f"n_components={self.n_components} with n_features={self.n_features_in_}",
        )
        self._given_columns = column_labels(X) or []
        labels = self._adopt(model)
        if recipe.rank is None and self.n_components_ < len(self._facts["variables"]):
            kept = f"{self.n_components_}, as many as the directions in which X varies"
            warn("Guess", [f"n_components is unset, so it is {kept}"])
        self.report_, self._was_warned = _in_python_words(json.loads(report)), True
        own = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(rows.values.shape[0])
        self.tables_ |= labels.frames(tables, own)
        self._row_tables = [name for name, kind, *_ in tables if kind in ("row", "cell")]
        guessed = "{setting} is unset, and was guessed as {value}: {reason}"
        warn("Guess", (guessed.format(**guess) for guess in self.report_["guesses"] or ()))
        for kind, message in warnings:
            warn(kind, [message])
        return scores

    def _adopt(self, model: _native.Model) -> Labels:
        """Sets the attributes that follow from `model` alone."""
        self._model, self._facts = model, json.loads(model.facts())
        columns = self.__dict__.pop("_given_columns", [])
        labels = Labels.from_facts(self._facts, dict(zip(as_text(columns), columns, strict=True)))
        self.report_ = _in_python_words(self._facts["report"])
        self.n_components_ = self._n_features_out = self.report_["rank"]
        self.n_iter_, tables = self.report_["iterations"], model.matrices()
        self.tables_ = labels.frames(tables, pd.RangeIndex(0))
        matrices = {name: values.copy() for name, *_, values in tables}
        if "loadings" in matrices:
            self.loadings_, self.basis_ = self.tables_["loadings"], self.tables_["basis"]
            self.components_ = matrices.get("unmixing", matrices["loadings"]).T
        if "unmixing" in matrices:
            self.mixing_ = matrices["loadings"]
        if self._facts["variances"]:
            variances, total = self._facts["variances"]
            if "factor_correlations" in matrices:
                # As in psych, correlated components share the variance that they explain together.
                loadings, correlations = matrices["loadings"], matrices["factor_correlations"]
                shares = np.diag(correlations @ loadings.T @ loadings)
                self.explained_variance_ = sum(variances) * shares / shares.sum()
            else:
                self.components_ = matrices["basis"].T
                self.explained_variance_ = np.array(variances)
            self.explained_variance_ratio_ = self.explained_variance_ / total
            self.mean_ = model.decode(np.zeros((1, self.n_components_)))[0]
        return labels

    @classmethod
    def _of_model(cls, model: _native.Model) -> Self:
        self = cls()
        self._adopt(model)
        report, facts = self.report_, self._facts
        given = {s.parameter: frozen(report["settings"][s.name]) for s in cls._described.settings}
        given = facts["preparation"] | given
        given |= {"n_components": report["rank"], "random_state": report["seed"]}
        self.set_params(**{name: given[name] for name in self.get_params().keys() & given})
        self.n_features_in_, self._was_warned = len(facts["columns"]), False
        if facts["has_names"] and facts["name_type"] == "text":
            self.feature_names_in_ = np.array(facts["columns"], dtype=object)
        return self

    def _new_rows(self, X: Any, weights: Any) -> Rows:
        check_is_fitted(self)
        values = self._table(X, 1, bool(self._facts["preparation"]["levels"]))
        self._check_columns(X, values.shape[1], reset=False)
        if values.names is None and self._facts["has_names"]:
            # The columns go by position, so weights that have names are matched to the model's.
            values.names = Names(self._facts["columns"], self._facts["name_type"])
        if not self._described.takes_missing:
            require_complete(values, type(self).__name__)
        return self._rows(X, values, weights)

    def _ask(self, question: Any, doing: str) -> Any:
        said = "the model: " if self._was_warned else None
        return call(question, doing, _checks.threads(self.n_jobs), said)

    def _answer(self, what: str, X: Any, weights: Any = None) -> Array:
        rows = self._new_rows(X, weights)
        return np.asarray(self._ask(lambda job: self._model.answer(job, what, rows), "scoring"))


def _in_python_words(report: dict[str, Any]) -> dict[str, Any]:
    return report | {"warnings": [in_python_words(warning) for warning in report["warnings"]]}


def _colours(colour: Any, rows: int) -> tuple[str, list[Any]]:
    name = str(getattr(colour, "name", None) or "colour")
    series = pd.Series(colour if isinstance(colour, pd.Series) else list(colour))
    if len(series) != rows:
        raise ValueError(f"colour has {len(series)} values, and X has {rows} rows")
    if series.dtype.kind in "iuf":
        return name, series.to_numpy(np.float64, na_value=np.nan).tolist()
    return name, [None if pd.isna(word) else str(word) for word in series]
