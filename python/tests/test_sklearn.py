"""scikit-learn's own checks. Their tables are tiny and random, so some estimators get them adapted."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.utils import estimator_checks

import latentkit as lk
from latentkit._catalogue import DESCRIPTIONS
from latentkit._labels import column_names
from latentkit._tables import as_numbers, make_table

pytestmark = pytest.mark.filterwarnings("ignore::latentkit.LatentkitWarning")

REPEATS = 20


def dense(X, least_rows):
    values = as_numbers(X, "X", least_rows)
    return values.toarray() if scipy.sparse.issparse(values) else values


class Binary(lk.Logistic):
    """Each value becomes its last binary digit."""

    def _table(self, X, least_rows, has_levels):
        values = dense(X, least_rows)
        return make_table(
            np.where(values > 0, np.round(values) % 2, values), "X", column_names(X, "X")
        )


class Repeated:
    """Rows are repeated, since these methods refuse a table of a dozen rows."""

    def _table(self, X, least_rows, has_levels):
        values = np.tile(dense(X, least_rows), (REPEATS if least_rows > 1 else 1, 1))
        return make_table(values, "X", column_names(X, "X"))

    def _targets(self, X, y):
        return super()._targets(None, y if y is None else np.concatenate([np.asarray(y)] * REPEATS))

    def fit_transform(self, X, y=None):
        return self.fit(X, y).transform(X)


class RepeatedICERM(Repeated, lk.ICERM):
    pass


class RepeatedERMSparse(Repeated, lk.ERMSparse):
    pass


ESTIMATORS = [
    *(cls() for cls in (lk.PCA, lk.VarianceIgnoring, lk.WLRA, lk.Mixture, lk.Laplace, lk.FastICA)),
    *(cls() for cls in (Binary, lk.Poisson, lk.Marginal, lk.HeteroPCA)),
    lk.Marginal(family="gaussian", latent="normal"),
    *(
        estimator
        for classes in (False, True)
        for estimator in (
            *(
                cls(epochs=20, classes=classes)
                for cls in (lk.ERM, lk.ERMPCA, lk.ERMICA, lk.ERMSupport)
            ),
            RepeatedERMSparse(1, epochs=20, classes=classes),
            RepeatedICERM(
                epochs=2, depth=1, autoencoder_steps=10, autoencoder_starts=1, classes=classes
            ),
        )
    ),
]

TWO_COLUMNS = "the check has two columns, whose one covariance cannot identify a factor"
OF_FEW_COLUMNS = dict.fromkeys(
    [
        "check_estimators_fit_returns_self",
        "check_estimators_overwrite_params",
        "check_fit_check_is_fitted",
        "check_fit_idempotent",
        "check_n_features_in",
        "check_readonly_memmap_input",
    ],
    TWO_COLUMNS,
)


def expected_failures(estimator):
    if isinstance(estimator, Repeated):
        return {"check_classifiers_regression_target": "repeated values recur, as classes do"}
    if isinstance(estimator, lk.HeteroPCA):
        reason = "pure noise gives a negative noise variance, and so no likelihood"
        return OF_FEW_COLUMNS | {"check_fit_score_takes_y": reason}
    fits_factors = isinstance(estimator, lk.Marginal | lk.VarianceIgnoring)
    return OF_FEW_COLUMNS if fits_factors else {}


def test_every_estimator_is_checked():
    assert {estimator._described.name for estimator in ESTIMATORS} == set(DESCRIPTIONS)


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_set_output_transform_polars,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", [lk.PCA(), lk.WLRA(), lk.ERM(epochs=2)], ids=repr)
def test_the_checks_of_names_and_output(estimator, check):
    check(type(estimator).__name__, estimator)
