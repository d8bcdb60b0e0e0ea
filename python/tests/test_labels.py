"""Labels of rows, columns, categories and classes are kept, and are matched or refused."""

import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import latentkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::latentkit.LatentkitWarning")

CASES = Path(__file__).parents[2] / "tests" / "cases" / "defaults"

LABELS = {
    "default": pd.RangeIndex,
    "integers": lambda count: pd.Index(101 + 3 * np.arange(count)),
    "floats": lambda count: pd.Index(400.5 + np.arange(count)),
    "text": lambda count: pd.Index([f"é {i}" for i in range(count)]),
    "numpy text": lambda count: pd.Index([np.str_(f"v{i}") for i in range(count)], dtype=object),
    "dates": lambda count: pd.date_range("2020-01-01", periods=count),
    "pairs": lambda count: pd.MultiIndex.from_tuples([("a", i) for i in range(count)]),
    "mixed": lambda count: pd.Index([f"v{i}" if i % 2 else i + 9 for i in range(count)]),
}


def labelled(frame, kind):
    """The first rows of `frame`, with labels of this `kind` on both axes."""
    values = frame.to_numpy()[:60]
    return pd.DataFrame(values, *map(LABELS[kind], values.shape))


def shuffled(frame, seed):
    rng = np.random.default_rng(seed)
    return frame.iloc[rng.permutation(len(frame)), rng.permutation(frame.shape[1])]


def with_another_label(frame, axis):
    labels = list(frame.axes[axis])
    labels[1] = "other"
    return frame.set_axis(pd.Index(labels, tupleize_cols=False), axis=axis)


def unchanged_or_refused(kind, compute, frame):
    """`compute` gives one result for `frame` in any order, and refuses it under another label."""
    wanted = compute(frame)
    for seed in range(3):
        if kind == "default":
            # A frame that was reordered gets a default index too, so this is ambiguous.
            with pytest.raises(ValueError, match="another order"):
                compute(shuffled(frame, seed))
            found = compute(shuffled(frame, seed).sort_index())
        else:
            found = compute(shuffled(frame, seed))
        np.testing.assert_allclose(found, wanted, atol=1e-9)
        with pytest.raises(ValueError, match="ids differ"):
            compute(with_another_label(shuffled(frame, seed), 0))


@pytest.mark.parametrize("kind", LABELS)
def test_new_columns_are_matched_or_refused_and_keep_their_labels(kind, X, tmp_path):
    X = labelled(X, kind)
    fit = lk.PCA(2).fit(X)
    assert list(fit.loadings_.index) == list(X.columns)
    fit.save(tmp_path / "model.json")
    loaded = lk.load(tmp_path / "model.json")
    if kind in ("default", "integers", "floats", "text"):
        assert list(loaded.loadings_.index) == list(X.columns)
    for model in (fit, loaded):
        np.testing.assert_allclose(model.transform(X), fit.transform(X), atol=1e-12)
        for seed in range(3):
            rows = shuffled(X, seed)
            if "text" in kind:
                with pytest.raises(ValueError, match="same order"):
                    model.transform(rows)
            else:
                wanted = fit.transform(X.loc[rows.index])
                np.testing.assert_allclose(model.transform(rows), wanted, atol=1e-12)
            with pytest.raises(ValueError):
                model.transform(with_another_label(rows, 1))


@pytest.mark.parametrize("kind", LABELS)
def test_weights_are_matched_or_refused(kind, X, tables):
    X, weights = labelled(X, kind), labelled(tables["counts"] + 1, kind)

    def scores(weights):
        return lk.WLRA(1, ridge=1).fit_transform(X, weights=weights)

    unchanged_or_refused(kind, scores, weights)
    with pytest.raises(ValueError, match="lacks 1 column"):
        scores(with_another_label(weights, 1))


@pytest.mark.parametrize("kind", LABELS)
def test_targets_are_matched_or_refused(kind, X, tables):
    X, y = labelled(X, kind), labelled(tables["labels"], kind)
    fit = lk.ERM(2, epochs=3).fit(X, y)
    unchanged_or_refused(kind, lambda y: fit.score(X, y), y)
    with pytest.raises(ValueError, match="lacks 1 column"):
        fit.score(X, with_another_label(y, 1))
    one = y.iloc[:, :1]
    unchanged_or_refused(kind, lambda y: lk.ERM(2, epochs=3).fit(X, y).predict(X), one)


@pytest.mark.parametrize("kind", LABELS)
def test_comparisons_are_matched_or_refused(kind, X):
    truth, estimate = labelled(X.iloc[:, :2], kind), labelled(X.iloc[:, 2:4], kind)
    for compare in (lk.subspace_error, lk.mcc, lk.congruence):
        unchanged_or_refused(kind, lambda other, by=compare: by(truth, other), estimate)


def test_position_counts_only_where_one_side_has_no_labels(X):
    basis = lk.PCA(2).fit(X).basis_
    assert lk.subspace_error(basis, basis.reset_index(drop=True)) < 1e-7
    assert lk.subspace_error(basis, basis.to_numpy()) < 1e-7
    with pytest.raises(ValueError, match="ids differ"):
        lk.subspace_error(basis, basis.rename("other {}".format))
    numbered = pd.DataFrame(X.to_numpy())
    with pytest.raises(ValueError, match="lacks 4 columns"):
        lk.PCA(2).fit(numbered.iloc[:, :4]).transform(numbered.iloc[:, 4:])


def test_scores_and_a_covariance_are_matched_by_label(X):
    fit = lk.PCA(2).set_output(transform="pandas").fit(X)
    scores = fit.transform(X)
    np.testing.assert_array_equal(
        fit.inverse_transform(scores[["c2", "c1"]]), fit.inverse_transform(scores)
    )
    assert (
        lk.PCA(2)
        .fit_covariance(X.cov()[::-1])
        .loadings_.equals(lk.PCA(2).fit_covariance(X.cov()).loadings_)
    )


def test_a_samples_frames_are_matched_by_label(X):
    values = labelled(X, "text")
    basis = lk.PCA(2).fit(values).basis_
    sample = lk.Sample(values, basis=basis[::-1], latents=values[::-1], weights=shuffled(values, 0))
    np.testing.assert_array_equal(sample.basis, basis)
    np.testing.assert_array_equal([sample.latents, sample.weights], [values, values])


def test_both_fronts_agree_on_integer_names(cli):
    frame = pd.read_csv(CASES / "integer-names.csv").rename(columns=int)
    fit = lk.PCA(2).fit(frame)
    fit.save("model.json")
    frame.iloc[:, ::-1].to_csv("reversed.csv", index=False)
    printed = cli("transform model.json reversed.csv").stdout.splitlines()
    scores = np.loadtxt(printed, delimiter=",", skiprows=1)[:, 1:]
    np.testing.assert_allclose(scores, fit.transform(frame), atol=1e-9)


ORDER = [4, 1, 5, 2, 3]
WORDS = ["never", "rarely", "sometimes", "often", "always"]


@pytest.fixture
def answers():
    """Answers whose codes are in the `ORDER` above, and the same as 1 to 5 and in `WORDS`."""
    codes = pd.read_csv(CASES / "category-order.csv")
    positions = codes.map(ORDER.index)
    return codes, positions + 1, positions.map(WORDS.__getitem__)


def test_every_form_of_ordered_categories_has_its_declared_order(answers, tmp_path):
    codes, numbers, words = answers
    enum = pl.DataFrame(words.to_dict("list")).cast(pl.Enum(WORDS))
    wanted = lk.PCA(2).fit_transform(numbers)
    for form, levels, new in [
        (codes.astype(pd.CategoricalDtype(ORDER, ordered=True)), None, codes),
        (words.astype(pd.CategoricalDtype(WORDS, ordered=True)), None, words),
        (enum, None, words.astype(pd.CategoricalDtype(sorted(WORDS), ordered=True))),
        (words, WORDS, enum.cast(pl.String)),
        (words.to_numpy(str), WORDS, words.to_numpy().tolist()),
        (codes, [ORDER], codes.astype("category")),
    ]:
        fit = lk.PCA(2, levels=levels).fit(form)
        fit.save(tmp_path / "model.json")
        np.testing.assert_allclose(fit.transform(form), wanted, atol=1e-9)
        found = lk.load(tmp_path / "model.json").transform(new[:2])
        np.testing.assert_allclose(found, wanted[:2], atol=1e-9)


def test_the_declared_order_is_the_graded_models_and_the_command_lines(answers, cli):
    codes, numbers, words = answers
    graded = lk.Marginal(1, family="ordinal", latent="normal")
    ordered = codes.astype(pd.CategoricalDtype(ORDER, ordered=True))
    declared, right, ignored = (
        graded.fit(X).report_["objective"] for X in (ordered, numbers, codes)
    )
    assert declared == pytest.approx(right) and declared < ignored - 500
    words.to_csv("words.csv", index=False)
    cli(f"fit pca words.csv --rank 2 --no-figures --levels {','.join(WORDS)} --out fit")
    wanted = lk.PCA(2, levels=WORDS).fit_transform(words)
    np.testing.assert_allclose(lk.load("fit").transform(words), wanted, atol=1e-9)


def test_words_without_an_order_are_refused_and_ascending_numbers_are_kept(answers):
    _, numbers, words = answers
    for unordered in (words, words.astype("category")):
        with pytest.raises(ValueError, match="'q1'.*`levels`"):
            lk.PCA(1).fit(unordered)
    with pytest.raises(ValueError, match="row 0, column `q1`: `seldom`"):
        lk.PCA(1, levels=WORDS).fit(words).transform(words.assign(q1="seldom"))
    doses = 2**numbers
    ordered = doses.astype(pd.CategoricalDtype([2, 4, 8, 16, 32], ordered=True))
    np.testing.assert_allclose(lk.PCA(1).fit(ordered).mean_, doses.mean())


@pytest.fixture
def is_high(tables):
    return (tables["labels"]["u"] > 0).to_numpy()


def test_classes_are_sorted_as_the_metrics_assume(X, is_high):
    y = pd.Categorical(np.where(is_high, "case", "control"), ["control", "case"])
    fit = lk.ERM(2, batch_size=32).fit(X, pd.Series(y))
    assert list(fit.classes_) == ["case", "control"]
    assert roc_auc_score(y, fit.predict_proba(X)[:, 1]) > 0.95


@pytest.mark.parametrize(
    "classes", [[1, 2], [-1.5, 2.0], [False, True], ["1", "2"], ["a=b", "c"], [2, 10, 33]], ids=str
)
def test_a_saved_model_has_its_classes(classes, X, tables, tmp_path):
    y = np.array(classes)[pd.qcut(tables["labels"]["u"], len(classes), labels=False)]
    fit = lk.ERM(2, epochs=20, classes=True).fit(X, y)
    fit.save(tmp_path / "model.json")
    loaded = lk.load(tmp_path / "model.json")
    assert loaded.classes_.tolist() == classes and loaded.classes_.dtype.kind == y.dtype.kind
    np.testing.assert_array_equal(loaded.predict(X), fit.predict(X))
    assert loaded.score(X, y) == fit.score(X, y)


def test_a_masked_or_nan_label_is_missing(X, tables, is_high):
    words = np.where(is_high, "yes", "no").tolist()
    for y in (
        np.ma.array(tables["labels"]["u"], mask=np.arange(300) == 7),
        np.ma.array(words, mask=np.arange(300) == 7),
        [*words[:7], np.nan, *words[8:]],
    ):
        with pytest.raises(ValueError, match="row 7"):
            lk.ERM(2, epochs=2).fit(X, y)


def test_numbers_of_any_type_are_a_regression(X, tables):
    y = tables["labels"]["u"].round(1)
    wanted = lk.ERM(2, epochs=2).fit(X, y).predict(X)
    for form in (y.astype(object), y.map(lambda value: Decimal(str(value))), pl.Series(list(y))):
        np.testing.assert_array_equal(lk.ERM(2, epochs=2).fit(X, form).predict(X), wanted)


def test_scikit_learn_treats_them_as_classifiers_or_regressors(X, tables, is_high):
    classifier = lk.ERM(2, batch_size=16, classes=True)
    assert is_classifier(classifier) and is_classifier(lk.ICERM(task="classification"))
    assert is_regressor(lk.ERM()) and is_classifier(lk.ERM(2, epochs=2).fit(X, is_high))
    for estimator in (classifier, lk.ERM(2, batch_size=16)):
        assert cross_val_score(estimator, X, is_high * 1, scoring="roc_auc", cv=2).min() > 0.9
    flowers, species = load_iris(return_X_y=True)
    assert cross_val_score(classifier, flowers, species, cv=3).min() > 0.8
    chances = cross_val_predict(classifier, flowers, species, cv=3, method="predict_proba")
    assert np.mean(chances.argmax(axis=1) == species) > 0.8
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), lk.ERM(2, batch_size=16))
        assert cross_val_score(pipeline, X, tables["labels"]["u"], cv=2, params={}).min() > 0.8


@pytest.fixture
def ratings(tables):
    """Ratings from 1, with 0 for a cell that was not rated."""
    is_rated = np.random.default_rng(0).random((300, 8)) < 0.8
    return np.where(is_rated, tables["counts"].clip(0, 4) + 1, 0)


def test_every_sparse_form_has_the_same_missing_cells(ratings):
    def fitted(form):
        return lk.WLRA(1, ridge=1, absent="missing").fit(form).reconstruct(form)

    gaps = np.where(ratings == 0, np.nan, ratings)
    frame = pd.DataFrame(ratings).astype(pd.SparseDtype(float, 0))
    for form in (
        frame,
        pd.concat([frame.iloc[:, :7], pd.DataFrame({7: gaps[:, 7]})], axis=1),
        pd.DataFrame(gaps).astype(pd.SparseDtype(float, np.nan)),
        scipy.sparse.dok_array(ratings),
    ):
        np.testing.assert_allclose(fitted(form), fitted(gaps), atol=1e-8)
    with pytest.warns(lk.DataWarning, match="BSR format pads"):
        found = fitted(scipy.sparse.bsr_array(ratings, blocksize=(2, 2)))
    np.testing.assert_allclose(found, fitted(gaps), atol=1e-8)


def test_a_cell_that_is_rated_twice_is_refused(ratings):
    cells = scipy.sparse.coo_array(ratings)
    places = (np.append(cells.row, cells.row[9]), np.append(cells.col, cells.col[9]))
    twice = scipy.sparse.coo_array((np.append(cells.data, 4), places))
    with pytest.raises(ValueError, match=f"row {cells.row[9]}, column {cells.col[9]}.*twice"):
        lk.WLRA(1, absent="missing").fit(twice)


def test_a_sparse_frame_stays_sparse():
    rng = np.random.default_rng(0)
    matrix = scipy.sparse.random(200_000, 300, density=1e-3, format="csc", random_state=rng)
    frame = pd.DataFrame.sparse.from_spmatrix((matrix * 9).ceil().astype(np.int64))
    table = lk.PCA(1)._table(frame, 2, False)
    assert table.sparsity is not None and table.values.sum() == (matrix * 9).ceil().sum()


@pytest.mark.parametrize("rotation", ["varimax", "oblimin"])
def test_rotated_components_belong_to_the_rotated_scores(rotation, X):
    fit = lk.PCA(2, rotate=rotation).fit(X)
    scores = fit.transform(X)
    np.testing.assert_allclose(fit.mean_ + scores @ fit.components_, fit.inverse_transform(scores))
    unrotated = lk.PCA(2).fit(X).explained_variance_
    assert fit.explained_variance_.sum() == pytest.approx(unrotated.sum())
    if rotation == "varimax":
        np.testing.assert_allclose(fit.explained_variance_, (fit.components_**2).sum(axis=1))


def test_a_pickle_holds_no_row(tables):
    items = tables["binary"].rename("patient-{}".format)
    fit = lk.Marginal(1, latent="normal").fit(items)
    assert any("patient-7" in table.index for table in fit.tables_.values())
    pickled = pickle.dumps(fit)
    assert b"patient-" not in pickled
    assert all(len(table) != len(items) for table in pickle.loads(pickled).tables_.values())
    np.testing.assert_array_equal(pickle.loads(pickled).transform(items), fit.transform(items))


def test_held_out_rows_are_matched_to_a_samples_columns_by_name():
    rows = pd.DataFrame(np.arange(12.0).reshape(4, 3), columns=["a", "b", "c"])
    sample = lk.Sample(rows, rank=1, held_out=lk.Sample(rows[["c", "a", "b"]]))
    np.testing.assert_array_equal(sample.held_out.values, rows)
    with pytest.raises(ValueError, match="held_out"):
        lk.Sample(rows, rank=1, held_out=lk.Sample(rows.rename(columns={"a": "z"})))
