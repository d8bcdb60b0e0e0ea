"""The methods that only some estimators have."""

from typing import Any, Self

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ._base import Estimator
from ._calls import python_errors
from ._frames import component_names
from ._labels import columns_like, rows_like
from ._tables import Array, matrix_of


class Decodes(Estimator):
    def inverse_transform(self, X: Any) -> Array:
        """The expected rows at the n × k scores `X`, in the data's own units."""
        check_is_fitted(self)
        scores = columns_like(component_names(self.n_components_), X, "X")
        with python_errors():
            return self._model.decode(matrix_of(scores, "X"))


class Reconstructs(Estimator):
    def reconstruct(self, X: Any, *, weights: Any = None) -> Array:
        """The fitted value of every cell of `X`, missing ones too."""
        return self._answer("fitted", X, weights)


class HasLikelihood(Estimator):
    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows of `X`, with the latents integrated out."""
        rows = self._new_rows(X, None)
        total = self._ask(lambda job: self._model.log_likelihood(job, rows), "scoring")
        return float(total) / rows.values.shape[0]


class FitsCovariance(Estimator):
    def fit_covariance(self, covariance: Any) -> Self:
        """Fits a covariance or correlation matrix in place of the rows."""
        if self.bootstrap is not None or self.refits is not None:
            raise ValueError("bootstrap and refits need the rows, and not their covariance")
        if isinstance(covariance, pd.DataFrame):
            covariance = rows_like(covariance.columns, "its header", covariance, "covariance")
        self._fit(covariance, None, None, covariance=True)
        return self
