"""The methods that only some estimators have."""

from typing import Any, Self

import numpy as np
import pandas as pd

from ._base import Estimator
from ._labels import align_columns, align_rows, component_names
from ._tables import Array, as_matrix


class Decodes(Estimator):
    """An estimator that maps scores back to observations."""

    def inverse_transform(self, X: Any) -> Array:
        """The expected rows at the n × k scores `X`, in the data's own units."""
        self._require_fitted()
        if not isinstance(X, np.ndarray):
            X = align_columns(component_names(self.n_components_), X, "X")
        return self._model.decode(np.ascontiguousarray(as_matrix(X, "X")))


class Reconstructs(Estimator):
    """An estimator that gives fitted values."""

    def reconstruct(self, X: Any, *, weights: Any = None) -> Array:
        """The fitted value of every cell of `X`, missing ones too."""
        return self._evaluate("fitted", X, weights)


class HasLikelihood(Estimator):
    """An estimator with a likelihood for new rows."""

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows of `X`, with the latents integrated out."""
        rows = self._new_rows(X)
        total = self._call(
            lambda job: self._model.log_likelihood(job, rows, self._was_loaded),
            "scoring",
            is_quick=self._scores_quickly(rows),
        )
        return total / rows.values.shape[0]


class FitsCovariance(Estimator):
    """An estimator that needs only the second moments of its data."""

    def fit_covariance(self, covariance: Any) -> Self:
        """Fits a covariance or correlation matrix in place of the rows."""
        if isinstance(covariance, pd.DataFrame):
            covariance = align_rows(covariance.columns, "its header", covariance, "covariance")
        self._fit(covariance, None, None, covariance=True)
        return self
