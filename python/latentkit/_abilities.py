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
        """Compute the expected observations at given scores.

        Parameters
        ----------
        X : array-like of shape (n, k)
            The scores. The columns of a data frame are matched by the names c1, c2, ….

        Returns
        -------
        ndarray of shape (n, d)
            The expected value of each variable, in the units of the data.
        """
        self._require_fitted()
        if not isinstance(X, np.ndarray):
            X = align_columns(component_names(self.n_components_), X, "X")
        return self._model.decode(np.ascontiguousarray(as_matrix(X, "X")))


class Reconstructs(Estimator):
    """An estimator that gives fitted values."""

    def reconstruct(self, X: Any, *, weights: Any = None) -> Array:
        """Compute the fitted value of every cell, including the missing ones.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The observations, with the columns that the model was fitted to.
        weights : array-like of shape (n, d), optional
            A weight for each cell of `X`.

        Returns
        -------
        ndarray of shape (n, d)
            The fitted values.
        """
        return self._evaluate("fitted", X, weights)


class HasLikelihood(Estimator):
    """An estimator with a likelihood for new rows."""

    def score(self, X: Any, y: Any = None) -> float:
        """Compute the mean log-likelihood per row, with the latent variables integrated out.

        The other unsupervised estimators lack this method, because they have no likelihood for a
        new row. Compare their ranks with `choose_rank`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The observations, with the columns that the model was fitted to.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.

        Returns
        -------
        float
            The mean log-likelihood. Higher is better.
        """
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
        """Fit the model to a covariance or correlation matrix instead of the observations.

        Parameters
        ----------
        covariance : array-like of shape (d, d)
            The matrix. The rows of a pandas data frame are matched to its columns by label.

        Returns
        -------
        self
            The fitted estimator.
        """
        if isinstance(covariance, pd.DataFrame):
            covariance = align_rows(covariance.columns, "its header", covariance, "covariance")
        self._fit(covariance, None, None, covariance=True)
        return self
