"""The estimators against other tools, and inside scikit-learn's machinery."""

import multiprocessing
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from sklearn import decomposition
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import latentkit as lk
from latentkit._stubs import stubs

pytestmark = pytest.mark.filterwarnings("ignore::latentkit.LatentkitWarning")


def test_the_stubs_are_those_of_todays_settings():
    assert Path(lk.estimators.__file__).with_suffix(".pyi").read_text() == stubs()


def test_pca_is_scikit_learns(X):
    ours, theirs = lk.PCA(3).fit(X), decomposition.PCA(3).fit(X)
    signs = np.sign(np.sum(ours.components_ * theirs.components_, axis=1))
    np.testing.assert_allclose(ours.components_ * signs[:, None], theirs.components_, atol=1e-10)
    np.testing.assert_allclose(ours.transform(X) * signs, theirs.transform(X), atol=1e-10)
    np.testing.assert_allclose(ours.explained_variance_, theirs.explained_variance_)
    np.testing.assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    np.testing.assert_allclose(ours.mean_, theirs.mean_)
    np.testing.assert_allclose(
        ours.inverse_transform(ours.transform(X)), theirs.inverse_transform(theirs.transform(X))
    )
    assert ours.score(X[:50]) == pytest.approx(theirs.score(X[:50]))
    assert lk.PCA().fit(X).score(X) == pytest.approx(decomposition.PCA().fit(X).score(X))


def test_the_score_of_a_factor_model_is_the_normal_density_of_the_observed_cells(X):
    fit = lk.VarianceIgnoring(2, standardize=True).fit(X)
    scale, mean = X.std().to_numpy(), X.mean().to_numpy()
    noise = fit.tables_["noise_variances"].iloc[:, 0].to_numpy()
    covariance = (fit.components_.T @ fit.components_ + np.diag(noise)) * np.outer(scale, scale)
    rows = X[:20].assign(a=np.nan)
    wanted = multivariate_normal(mean[1:], covariance[1:, 1:]).logpdf(rows.iloc[:, 1:]).mean()
    assert fit.score(rows) == pytest.approx(wanted)


def test_gaussian_marginal_ml_is_factor_analysis(X):
    theirs = decomposition.FactorAnalysis(2, tol=1e-12, max_iter=20000, svd_method="lapack").fit(X)
    ours = lk.Marginal(2, family="gaussian", latent="normal").fit(X)
    assert ours.score(X) == pytest.approx(theirs.score(X), abs=1e-6)
    assert lk.subspace_error(theirs.components_.T, ours.basis_) < 1e-3


def test_fastica_has_scikit_learns_matrices(X):
    fit = lk.FastICA(2).fit(X)
    np.testing.assert_allclose(fit.transform(X), (X - X.mean()) @ fit.components_.T, atol=1e-10)
    np.testing.assert_allclose(fit.components_ @ fit.mixing_, np.eye(2), atol=1e-10)
    theirs = decomposition.FastICA(2, random_state=0).fit_transform(X)
    assert lk.mcc(theirs, lk.FastICA(2, contrast="logcosh").fit_transform(X)) > 0.999


def test_methods_exist_only_where_they_have_a_meaning():
    def methods(estimator):
        names = ("inverse_transform", "score", "predict", "fit_covariance")
        return [name for name in names if hasattr(estimator, name)]

    assert methods(lk.PCA()) == ["inverse_transform", "score", "fit_covariance"]
    assert methods(lk.WLRA()) == ["inverse_transform"]
    assert methods(lk.ERMICA()) == ["score", "predict"]


def test_results_carry_the_frames_labels(X):
    X = X.set_axis([f"person {i}" for i in range(len(X))])
    X.iloc[7, 2] = 60
    fit = lk.Mixture(2, rotate="oblimin").set_output(transform="pandas").fit(X)
    assert list(fit.loadings_.index) == list(X) and list(fit.loadings_) == ["c1", "c2"]
    assert fit.transform(X).index.equals(X.index) and list(fit.transform(X)) == ["c1", "c2"]
    assert any(("person 7", "c") in table.index for table in fit.tables_.values())
    assert fit.tables_["factor_correlations"].loc["c2", "c2"] == pytest.approx(1)


def test_clones_and_pickles_score_alike(X):
    fit = lk.WLRA(2, ridge=0.5, rotate="varimax", bootstrap=20).fit(X)
    again = pickle.loads(pickle.dumps(fit))
    np.testing.assert_array_equal(again.transform(X), fit.transform(X))
    np.testing.assert_array_equal(clone(fit).fit_transform(X), fit.transform(X))
    assert again.report_ == fit.report_ and repr(again) == repr(fit)
    assert (fit.tables_["loadings_low"] < fit.tables_["loadings_high"]).all(axis=None)


@pytest.mark.parametrize("repeats", [1, 100], ids=["copied", "read in place"])
def test_results_are_those_of_the_data_as_it_was_at_the_fit(X, repeats):
    values = np.tile(X.to_numpy(), (repeats, 1))
    wanted = lk.VarianceIgnoring(2).fit(values.copy())
    fit = lk.VarianceIgnoring(2).fit(values)
    values[:] = np.nan
    assert fit.report_["rows"] == len(values) and fit.report_["missing_cells"] == 0
    assert fit.tables_.keys() == wanted.tables_.keys()
    assert all(table.equals(wanted.tables_[name]) for name, table in fit.tables_.items())


def test_a_choice_of_rank_writes_its_files_and_can_be_pickled(X, tmp_path):
    choice = lk.choose_rank(lk.PCA(), X, max_rank=3, out=tmp_path / "rank")
    assert (tmp_path / "rank" / "figure.svg").read_text("utf-8") == choice.figure.svg
    assert pickle.loads(pickle.dumps(choice)).figure.svg == choice.figure.svg


def test_a_grid_search_on_two_processes_finds_the_rank(X, tables):
    pipeline = make_pipeline(StandardScaler(), lk.VarianceIgnoring(), Ridge())
    grid = {"varianceignoring__n_components": [1, 2]}
    search = GridSearchCV(pipeline, grid, n_jobs=2, error_score="raise").fit(X, tables["labels"])
    assert search.best_params_ == {"varianceignoring__n_components": 2} and search.best_score_ > 0.8


def threaded_fit(_=None):
    values = np.random.default_rng(0).normal(size=(20_000, 40))
    return lk.PCA(3, n_jobs=2).fit(values).components_


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fitting_works_after_a_fork():
    before = threaded_fit()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for after in pool.map_async(threaded_fit, range(2)).get(60):
            np.testing.assert_array_equal(after, before)


def test_classes_come_back_as_they_were_given(X, tables):
    words = pd.cut(tables["labels"]["u"], 3, labels=["low", "middle", "top"]).astype(str)
    fit = lk.ERM(2, batch_size=32).fit(X, words)
    assert list(fit.classes_) == ["low", "middle", "top"]
    assert fit.score(X, words) == np.mean(fit.predict(X) == words) > 0.9
    np.testing.assert_allclose(fit.predict_proba(X).sum(axis=1), 1)
    numbers = fit.fit(X, tables["labels"])
    assert numbers.predict(X).shape == (300, 6) and not hasattr(numbers, "predict_proba")


def test_figures_show_and_save(X, tmp_path):
    figures = lk.PCA(2).fit(X).figures(X, colour=np.where(X["a"] > 3, "<big>", "small"))
    assert "&lt;big&gt;" in figures["scores"]._repr_svg_()
    figures["loadings"].save(tmp_path / "loadings.pdf")
    assert (tmp_path / "loadings.pdf").read_bytes().startswith(b"%PDF")


def test_the_metrics_have_their_closed_forms():
    axis, turned = [[1.0], [0.0]], [[0.8], [0.6]]
    assert lk.subspace_error(axis, turned) == pytest.approx(0.6)
    assert lk.principal_angles(axis, turned) == pytest.approx([np.arcsin(0.6)])
    assert lk.congruence(axis, turned) == pytest.approx(0.8)
    z = np.random.default_rng(0).normal(size=(50, 2))
    assert lk.mcc(z, -(z[:, ::-1] ** 3), spearman=True) == pytest.approx(1)
    assert lk.matching(z, -z[:, ::-1]).pairs.round(9).values.tolist() == [[0, 1, -1], [1, 0, -1]]
    assert lk.latent_r2(z, z @ [[1, 2], [3, 4]]) == pytest.approx(1)
    assert lk.amari_distance(z, 2 * z[:, ::-1]) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("rows, directions", [(200, 4), (4, 3)])
def test_an_unset_rank_keeps_the_directions_that_vary(rows, directions):
    X = np.random.default_rng(0).normal(size=(rows, 4))
    X = np.column_stack([X, X[:, 0] + X[:, 1], np.ones(rows)])
    with pytest.warns(lk.GuessWarning, match=f"so it is {directions},"):
        found = lk.PCA().fit(X).explained_variance_
    np.testing.assert_allclose(found, decomposition.PCA(directions).fit(X).explained_variance_)
