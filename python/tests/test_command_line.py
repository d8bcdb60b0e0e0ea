"""The package against the command line, which it also brings."""

import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import latentkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::latentkit.LatentkitWarning")

CASES = [
    (lk.PCA(2), "pca", "real"),
    (
        lk.PCA(2, standardize=True, rotate="varimax", bootstrap=20, random_state=7),
        "pca --standardize --rotate varimax --bootstrap 20 --seed 7",
        "real",
    ),
    (lk.PCA(2, log1p=True, most_variable=5), "pca --log1p --most-variable 5", "counts"),
    (lk.VarianceIgnoring(2, rotate="oblimin"), "variance-ignoring --rotate oblimin", "real"),
    (lk.HeteroPCA(2, deflate=False), "hetero-pca --set deflate=false", "real"),
    (lk.WLRA(2, ridge=0.1), "wlra --set ridge=0.1", "real"),
    (lk.Mixture(2), "mixture", "real"),
    (lk.Laplace(2), "laplace", "real"),
    (lk.Logistic(2), "logistic", "binary"),
    (lk.Poisson(2, offset="row-totals"), "poisson --set offset=row-totals", "counts"),
    (lk.Marginal(2, latent="normal"), "marginal --set latent=normal", "binary"),
    (lk.Marginal(2, approximation="laplace"), "marginal --set approximation=laplace", "counts"),
    (lk.FastICA(2), "fastica", "real"),
    *(
        (cls(2, epochs=20), f"{name} --set epochs=20 --targets labels.csv", "real")
        for cls, name in [(lk.ERM, "erm"), (lk.ERMPCA, "erm-pca"), (lk.ERMICA, "erm-ica")]
        + [(lk.ERMSparse, "erm-sparse"), (lk.ERMSupport, "erm-support")]
    ),
    (
        lk.ICERM(2, epochs=5, autoencoder_steps=20),
        "ic-erm --set epochs=5 --set autoencoder_steps=20 --targets labels.csv",
        "real",
    ),
]


@pytest.mark.parametrize(("estimator", "flags", "kind"), CASES, ids=[case[1] for case in CASES])
def test_fits_have_the_same_bits_and_open_on_either_side(estimator, flags, kind, tables, cli, read):
    name, _, flags = flags.partition(" ")
    tables[kind].to_csv("data.csv", index=False)
    tables["labels"].to_csv("labels.csv", index=False)
    cli(f"fit {name} data.csv --rank 2 --no-figures --out fit {flags}")
    values, scores = np.ascontiguousarray(tables[kind]), read("fit/scores.csv", index_col=0)

    np.testing.assert_array_equal(estimator.fit_transform(values, tables["labels"]), scores)
    for table, found in estimator.tables_.items():
        if table not in ("loadings_low", "loadings_high"):
            stored = read(f"fit/{table}.csv").iloc[:, found.index.nlevels :]
            np.testing.assert_array_equal(found, stored.to_numpy(float))
    written = {file.stem for file in Path("fit").glob("*.csv")}
    assert written - {"scores", "loading_intervals"} <= estimator.tables_.keys()
    report = json.loads(open("fit/report.json").read())
    for key in ("objective", "stop", "statistics", "settings", "bootstrap"):
        assert estimator.report_[key] == report[key]

    loaded = lk.load("fit")
    assert type(loaded) is type(estimator)
    frame = tables[kind][loaded.feature_names_in_]
    np.testing.assert_allclose(loaded.transform(frame), scores, atol=1e-9)
    estimator.save("saved.json")
    np.savetxt("bare.csv", values, delimiter=",")
    again = io.StringIO(cli("transform saved.json bare.csv").stdout)
    np.testing.assert_array_equal(read(again, index_col=0), scores)


def test_a_loaded_model_has_the_parameters_of_its_fit(X, tmp_path):
    fit = lk.WLRA(2, ridge=0.3, standardize=True, rotate="varimax", random_state=4).fit(X)
    fit.save(tmp_path / "model.json")
    loaded = lk.load(tmp_path / "model.json")
    assert loaded.get_params() == fit.get_params() and loaded.loadings_.equals(fit.loadings_)


def test_a_loaded_model_gives_advice_in_python_words(X, tmp_path):
    fit = lk.ERM(2, epochs=2).fit(X, np.arange(len(X)) % 4)
    fit.save(tmp_path / "model.json")
    warnings = lk.load(tmp_path / "model.json").report_["warnings"]
    assert any("classes=True" in warning for warning in warnings)
    assert not any("--" in warning for warning in warnings)


def test_a_loaded_or_unpickled_estimator_behaves_as_the_fitted_one(tables, tmp_path):
    counts = tables["counts"]
    fit = lk.Marginal(1, latent="normal", as_is=True, absent="missing").fit(counts)
    fit.save(tmp_path / "model.json")
    assert "family" in [guess["setting"] for guess in fit.report_["guesses"]]
    for other in (lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert other.get_params() == fit.get_params()
        assert other.report_["guesses"] == fit.report_["guesses"]
        np.testing.assert_array_equal(other.transform(counts), fit.transform(counts))
        np.testing.assert_array_equal(clone(other).fit(counts).loadings_, fit.loadings_)


def test_as_is_can_be_set_after_a_fit_or_a_load(X, tmp_path):
    fit = lk.PCA(2).fit(X)
    fit.save(tmp_path / "model.json")
    coded = X.mask(np.random.default_rng(0).random(X.shape) < 0.05, -99)
    for model in (lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)), fit):
        with pytest.raises(ValueError, match="as_is=True"):
            model.transform(coded)
        assert np.isfinite(model.set_params(as_is=True).transform(coded)).all()


def test_a_loaded_classifier_refits_its_numbers_as_classes(X, tmp_path):
    y = np.arange(len(X)) % 4
    lk.ERM(2, epochs=2, classes=True).fit(X, y).save(tmp_path / "model.json")
    assert list(clone(lk.load(tmp_path / "model.json")).fit(X, y).classes_) == [0, 1, 2, 3]


def test_a_folder_is_not_taken_for_a_study(cli):
    Path("mine").mkdir()
    with pytest.raises(ValueError, match="mine") as refusal:
        lk.run_study("mine")
    assert str(refusal.value) in cli("study run mine", status=2).stderr


def test_a_covariance_gives_the_loadings_of_its_rows(X):
    found = lk.VarianceIgnoring(2).fit_covariance(X.cov()).loadings_
    np.testing.assert_allclose(found, lk.VarianceIgnoring(2).fit(X).loadings_, atol=1e-6)


def test_the_rank_is_the_command_lines(X, cli, read):
    X.to_csv("data.csv", index=False)
    cli("rank variance-ignoring data.csv --out rank")
    choice = lk.choose_rank(lk.VarianceIgnoring(), np.ascontiguousarray(X))
    assert (choice.recommended, choice.parallel_analysis) == (2, 2)
    np.testing.assert_array_equal(choice.table, read("rank/rank.csv", index_col=0))
    assert lk.choose_rank(lk.WLRA(), X, max_rank=2, choose_ridge=[0.1, 1e4]).ridge == 0.1


def test_the_command_has_its_exit_status_and_imports_little(cli):
    assert "wlra" in cli("fit wrla data.csv --rank 1", status=2).stderr
    code = "import sys, latentkit.__main__; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_slurm_scripts_start_this_interpreter(cli, tmp_path):
    cli("study slurm unequal-noise --quick --shards 2 --out run")
    scripts = "".join(path.read_text() for path in (tmp_path / "run").iterdir())
    assert f"{sys.executable} -P -m latentkit study run" in scripts
