"""Every form of input, and bad input."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import scipy.stats
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import latentkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::latentkit.DataWarning")

FORMS = {
    "columns": np.asfortranarray,
    "some columns": lambda x: np.hstack([x, x])[:, : x.shape[1]],
    "every other row": lambda x: np.repeat(x, 2, axis=0)[::2],
    "backwards": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda x: x.astype(">f8"),
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape),
    "f32": lambda x: x.astype(np.float32),
    "integers": lambda x: x.astype(np.uint8),
    "lists": lambda x: x.tolist(),
    "pandas": pd.DataFrame,
    "nullable": lambda x: pd.DataFrame(x).astype("Int64"),
    "categories": lambda x: pd.DataFrame(x).astype("category"),
    "polars": pl.DataFrame,
    "csr": scipy.sparse.csr_array,
    "csc": scipy.sparse.csc_matrix,
    "coo": scipy.sparse.coo_array,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_scores(form, tables):
    counts = np.ascontiguousarray(tables["counts"])
    found = lk.PCA(2).fit(FORMS[form](counts)).transform(FORMS[form](counts))
    np.testing.assert_allclose(found, lk.PCA(2).fit_transform(counts), atol=1e-10)


def test_every_spelling_of_a_gap_is_one(tables):
    counts = tables["counts"].to_numpy() + 1
    is_gap = np.random.default_rng(0).random(counts.shape) < 0.1
    values = np.where(is_gap, np.nan, counts)
    wanted = lk.WLRA(1, ridge=1).fit(values).reconstruct(values)
    for form in (
        np.ma.array(counts, mask=is_gap),
        pd.DataFrame(values).astype("Int64"),
        pl.DataFrame(values).fill_nan(None),
        scipy.sparse.csr_array(np.nan_to_num(values)),
    ):
        fit = lk.WLRA(1, ridge=1, absent="missing").fit(form)
        np.testing.assert_allclose(fit.reconstruct(form), wanted, atol=1e-8)


def test_a_large_sparse_matrix_with_unsorted_and_repeated_cells_is_left_as_it_was():
    rng = np.random.default_rng(0)
    columns, starts = rng.integers(600, size=30_000), np.arange(0, 30_001, 10)
    table = scipy.sparse.csr_array((rng.random(30_000), columns.copy(), starts), (3000, 600))
    found = lk.PCA(2).fit(table).explained_variance_
    np.testing.assert_array_equal(table.indices, columns)
    np.testing.assert_allclose(found, np.linalg.eigvalsh(np.cov(table.toarray().T))[:-3:-1])


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pd.DataFrame, lambda x: x[:, :40]])
def test_python_copies_no_table_of_f64(form):
    values, pca = form(np.random.default_rng(0).normal(size=(20_000, 50))), lk.PCA(2)
    tracemalloc.start()
    pca.fit(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


def changed(frame, row, column, value):
    frame = frame.astype({column: object}) if isinstance(value, str) else frame.copy()
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("fit", "error", "words"),
    [
        (lambda X: lk.PCA(2).fit(changed(X, 4, "c", "n/a")), ValueError, "column 'c'.*'n/a'"),
        (lambda X: lk.PCA(2).fit(changed(X, 4, "c", np.inf)), ValueError, "row 4, column `c`"),
        (
            lambda X: lk.FastICA(2).fit(changed(X, 4, "c", np.nan).values),
            ValueError,
            "row 4, column 2.*WLRA",
        ),
        (lambda X: lk.PCA(2).fit(X.assign(day=pd.Timestamp(0))), ValueError, "column 'day'"),
        (
            lambda X: lk.PCA(2).fit(pl.DataFrame({"n": [1, 2], "id": ["a", "b"]})),
            ValueError,
            "'id'",
        ),
        (lambda X: lk.PCA(2).fit(X[["a", "b", "a"]]), ValueError, "2 columns called 'a'"),
        (lambda X: lk.Poisson(2).fit(X), ValueError, "column `a`.*not a count"),
        (lambda X: lk.PCA(9).fit(X), ValueError, "n_components"),
        (lambda X: lk.PCA(0.9).fit(X), TypeError, "n_components"),
        (lambda X: lk.PCA(2, whiten="yes").fit(X), ValueError, "whiten"),
        (lambda X: lk.PCA(2, rotate="promax").fit(X), ValueError, "rotate.*oblimin"),
        (lambda X: lk.PCA(2, rotate="varimax", n_jobs=0).fit(X), ValueError, "n_jobs"),
        (lambda X: lk.PCA(2, ridge=1), TypeError, "PCA.*ridge"),
        (lambda X: lk.WLRA(2, ridge=-1).fit(X), ValueError, "ridge"),
        (lambda X: lk.WLRA(2, ridge=np.nan).fit(X), ValueError, "ridge"),
        (lambda X: lk.PCA(2).fit(X, weights=X.abs()), ValueError, "does not take weights.*WLRA"),
        (lambda X: lk.WLRA(2).fit(X, weights=X.abs()[::-1]), ValueError, "weights.*another order"),
        (lambda X: lk.WLRA(2).fit(X, weights=X.abs()[:5]), ValueError, "weights.*5 rows"),
        (lambda X: lk.ICERM(lambda_=0).fit(X, X["a"]), ValueError, "lambda_"),
        (lambda X: lk.PCA(2).fit(X).transform(X.drop(columns="b")), ValueError, "- b"),
        (lambda X: lk.PCA(2).fit(X).inverse_transform(X.values), ValueError, "rank 2"),
        (lambda X: lk.PCA(2).transform(X), NotFittedError, "not fitted"),
        (lambda X: lk.load("nothing.json"), FileNotFoundError, "nothing.json"),
        (lambda X: lk.Laplace(2).fit(scipy.sparse.identity(2_000_000)), MemoryError, "2000000"),
    ],
)
def test_bad_input_is_named(X, fit, error, words):
    with pytest.raises(error, match=words):
        fit(X)


def test_a_failed_fit_leaves_no_earlier_model(X):
    pca = lk.PCA(2).fit(X)
    with pytest.raises(ValueError):
        pca.fit(changed(X, 0, "a", np.inf))
    with pytest.raises(NotFittedError):
        pca.transform(X)


def test_warnings_have_classes_and_point_at_the_callers_line(X):
    with pytest.warns(lk.ConvergenceWarning) as caught:
        lk.Laplace(2, max_iterations=1).fit(X)
    assert issubclass(caught[0].category, ConvergenceWarning) and caught[0].filename == __file__
    with pytest.warns(lk.GuessWarning, match="n_components"):
        lk.WLRA().fit(X)
    with pytest.warns(lk.DataWarning, match="standardize=True"):
        lk.PCA(2).fit(X.assign(a=1e6 * X["a"]))


@pytest.mark.filterwarnings("error")
def test_settings_that_the_data_decides_are_logged_and_reported(tables, caplog):
    with caplog.at_level("INFO", logger="latentkit"):
        fit = lk.Marginal(2).fit(tables["counts"])
    assert "family is unset, and was chosen as poisson" in caplog.text
    assert "family" in {guess["setting"] for guess in fit.report_["guesses"]}


def factor_table(n, d, noise):
    rng = np.random.default_rng(0)
    return 100 + rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)) + noise * rng.normal(size=(n, d))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("shape", "noise"),
    [((60_000, 40), 1), ((2000, 600), 1), ((300, 4000), 1), ((30_000, 40), 1e-3)],
)
def test_a_large_table_of_f32_gives_the_singular_values_of_its_f64_copy(shape, noise, order):
    single = np.asarray(factor_table(*shape, noise), dtype=np.float32, order=order)
    centred = single - single.mean(axis=0, dtype=np.float64)
    gram = centred.T @ centred if shape[0] > shape[1] else centred @ centred.T
    expected = np.linalg.eigvalsh(gram)[::-1][:4] / (shape[0] - 1)
    fit = lk.PCA(4).fit(single)
    np.testing.assert_allclose(fit.explained_variance_, expected, rtol=1e-4)
    np.testing.assert_allclose(fit.transform(single), centred @ fit.components_.T, atol=1e-3)


def test_a_small_sparse_table_gives_the_components_of_its_dense_copy():
    sparse = scipy.sparse.random(300, 80, density=0.05, random_state=0, format="csr")
    found, expected = lk.PCA(3).fit(sparse), lk.PCA(3).fit(sparse.toarray())
    np.testing.assert_allclose(found.components_, expected.components_, atol=1e-6)
    np.testing.assert_allclose(
        found.transform(sparse), expected.transform(sparse.toarray()), atol=1e-6
    )


@pytest.mark.parametrize("shape", [(400, 12), (40, 250)])
def test_gaussian_scores_and_likelihoods_follow_their_formulas(shape):
    values = factor_table(*shape, 1) * np.geomspace(1e-3, 1e3, shape[1])
    fit = lk.Marginal(3).fit(values)
    loadings = np.asarray(fit.loadings_)
    noise = np.asarray(fit.tables_["noise_variances"]).ravel()
    scales = np.sqrt(noise)
    whitened = loadings / scales[:, None]
    covariance = whitened @ whitened.T + np.eye(shape[1])
    rows = (values - values.mean(axis=0)) / scales
    expected = (
        scipy.stats.multivariate_normal(cov=covariance).logpdf(rows).mean() - np.log(scales).sum()
    )
    assert fit.score(values) == pytest.approx(expected, rel=1e-9)
    assert fit.report_["objective"] == pytest.approx(-shape[0] * expected, rel=1e-8)
    np.testing.assert_allclose(
        fit.transform(values), rows @ np.linalg.solve(covariance, whitened), atol=1e-8
    )
