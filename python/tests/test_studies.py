"""Studies: named, from a file, and of Python functions."""

import functools
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import CCA, PLSRegression
from sklearn.decomposition import PCA, FactorAnalysis, FastICA, KernelPCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import latentkit as lk
from latentkit._fingerprint import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore::latentkit.StudyWarning")

V = np.array([[1.0, 0], [1, 0], [1, 1], [0, 1], [0, 1], [1, -1]])


def draw(n, rng):
    noise = rng.normal(size=(n, 6)) * [0.3, 0.3, 0.3, 0.3, 0.3, 1.5]
    return lk.Sample(rng.normal(size=(n, 2)) @ V.T + noise, basis=V)


def leading(values, rank):
    return np.linalg.svd(values - values.mean(axis=0), full_matrices=False)[2][:rank].T


def study(scenario=draw, estimator=leading, **more):
    parts = {"scenarios": {"007": scenario}, "estimators": {"mine": estimator, "pca": lk.PCA()}}
    return lk.Study("test", **{"sizes": [50, 100], "replicates": 3} | parts | more)


def test_a_named_study_and_its_file_give_the_command_lines_folder(cli):
    cli("study run unequal-noise --quick --only scenario=cosine --out theirs")
    results = lk.run_study("unequal-noise", quick=True, only={"scenario": "cosine"}, out="ours")
    for name in ("replicates.csv", "summary.csv", "verdicts.csv", "figure.svg", "report.html"):
        assert Path("ours", name).read_bytes() == Path("theirs", name).read_bytes(), name
    assert results.figure.svg == Path("theirs/figure.svg").read_text()
    assert lk.read_results("theirs").summary.equals(results.summary)
    Path("mine.toml").write_text(lk.study_text("unequal-noise"))
    again = lk.run_study(Path("mine.toml"), quick=True, only={"scenario": ["cosine"]})
    assert again.replicates.equals(results.replicates)


def test_functions_and_transformers_see_the_same_data_and_metrics_see_their_fits():
    estimators = {"pca": lk.PCA(2), "svd": leading, "sk": PCA(2), "fa": FactorAnalysis(2)}
    metrics = {"own": lambda fit, sample: lk.subspace_error(sample.basis, fit.components_.T)}
    sizes = [100, 400, 1600, 6400]
    results = study(estimators=estimators, metrics=metrics, sizes=sizes, replicates=12).run()
    values = results.replicates.pivot(
        index=["n", "replicate"], columns=["metric", "estimator"], values="value"
    )
    np.testing.assert_allclose(values["own"], values["subspace_error"], atol=1e-12)
    for other in ("svd", "sk"):
        np.testing.assert_allclose(values["own", other], values["own", "pca"], atol=1e-9)
    verdicts = results.verdicts.set_index("estimator")["verdict"]
    assert verdicts["fa"] == "converging" != verdicts["pca"]
    assert set(results.summary["scenario"]) == {"007"}


def test_encoders_are_scored_on_held_out_rows_under_the_studys_seeds():
    def sources(n, rng, truth_rng):
        mixing, z = truth_rng.normal(size=(2, 2)), rng.uniform(size=(n + 200, 2))
        return lk.Sample(z[:n] @ mixing, held_out=lk.Sample(z[n:] @ mixing, latents=z[n:]))

    estimators = {"ica": FastICA(2), "kernel": KernelPCA(2)}
    mine = study(sources, estimators=estimators, metrics=["mcc"], sizes=[400])
    results = mine.run()
    means = results.summary.set_index("estimator")["mean"]
    assert means["ica"] > 0.99 > means["kernel"]
    assert mine.run(n_jobs=2).replicates.equals(results.replicates)


def test_targets_reach_every_estimator_that_can_use_them():
    def labelled(n, rng):
        def rows(count, **more):
            values = rng.normal(size=(count, 4))
            targets = values[:, :2] + 0.1 * rng.normal(size=(count, 2))
            return lk.Sample(values, latents=values[:, :2], targets=targets, **more)

        return rows(n, held_out=rows(200))

    estimators = {
        "pls": PLSRegression(2),
        "cca": CCA(2),
        "pipeline": make_pipeline(StandardScaler(), PLSRegression(2)),
        "predictor": make_pipeline(PCA(4), LinearRegression()),
    }
    results = study(labelled, estimators=estimators, metrics=["r2"], sizes=[400]).run()
    assert results.failures.empty and len(results.summary) == 4
    assert (results.summary["mean"] > 0.95).all()
    unsupervised = {"pipeline": make_pipeline(StandardScaler(), PCA(2))}
    for scenario in (labelled, {"dim": 4}):
        assert study(scenario, estimators=unsupervised, metrics=["mcc"]).run().failures.empty


def test_a_fit_is_timed_by_its_own_clock_and_not_with_its_wait(monkeypatch):
    now = [0.0]

    def slow(values, rank):
        now[0] += 1000
        return leading(values, rank)

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    timings = study(estimator=slow).run(n_jobs=2).timings.query("estimator == 'mine'")
    assert set((timings["seconds"] / 1000).round()) == {1}


def test_loadings_under_another_convention_are_compared_on_their_own_axes():
    def factors(n, rng):
        noise = rng.normal(size=(n, 6)) * [0.3, 0.3, 0.5, 0.5, 0.8, 0.8]
        return lk.Sample(rng.normal(size=(n, 2)) @ V.T + noise, loadings=V)

    def largest_error(**keys):
        estimators = {"fa": FactorAnalysis(2)}
        mine = study(factors, estimators=estimators, sizes=[5000], estimands=["loadings"], **keys)
        return mine.run().performance.query("measure == 'mse'")["value"].max()

    assert max(largest_error(), largest_error(align="procrustes")) < 0.002
    assert largest_error(align="permutation") > 0.02


def test_a_built_in_scenario_reaches_a_python_metric():
    metrics = [lk.Metric(lambda fit, sample: sample.latents.shape[1] + fit.components_.shape[1])]
    assert set(study({"dim": 7, "rank": 3}, metrics=metrics).run().replicates["value"]) == {10}


def test_shards_and_extensions_give_the_plain_runs_rows(tmp_path):
    whole = study().run()
    for index in range(2):
        study().run(tmp_path / str(index), shard=(index, 2))
    assert lk.merge([tmp_path / "0", tmp_path / "1"]).replicates.equals(whole.replicates)
    study(replicates=2).run(tmp_path / "grown")
    assert study().run(tmp_path / "grown").replicates.equals(whole.replicates)


def test_an_interrupted_run_carries_on(tmp_path):
    calls = []

    def interrupted(values, rank):
        calls.append(1)
        if sum(calls) == 4:
            raise KeyboardInterrupt
        return leading(values, rank)

    with pytest.raises(KeyboardInterrupt):
        study(estimator=interrupted).run(tmp_path)
    assert study(estimator=interrupted).run(tmp_path).replicates.equals(study().run().replicates)


def test_a_changed_function_is_never_mixed_with_stored_rows(tmp_path):
    study().run(tmp_path)
    stored = (tmp_path / "replicates.csv").read_bytes()
    for changed in (
        study(estimator=lambda values, rank: leading(values[1:], rank)),
        study(scenario=lambda n, rng: draw(n, np.random.default_rng(rng.integers(9999)))),
    ):
        with pytest.raises(ValueError, match="different run"):
            changed.run(tmp_path, replicates=4)
    assert (tmp_path / "replicates.csv").read_bytes() == stored


@pytest.mark.parametrize(
    "source",
    [
        "def f(x): return x + {}",
        "def f(x, by={}): return x + by",
        "by = {}\ndef f(x): return x + by",
        "by = dict(a=[np.full(3, {})])\ndef f(x): return x + by['a'][0]",
        "by = pd.DataFrame([[{}]])\ndef f(x): return by",
        "def g(): return {}\ndef f(x): return [g() for _ in x]",
        "f = (lambda by: lambda x: x + by)({})",
        "f = functools.partial(np.add, {})",
        "@functools.cache\ndef g(): return {}\ndef f(x): return g()",
        "class A:\n def fit(self): return {}\nf = A()",
        "class A:\n def fit(self): pass\nf = A()\nf.by = {}",
        "f = PCA({})",
    ],
)
def test_a_fingerprint_follows_every_value_that_a_function_reads(source):
    def of(value, blank_lines=0):
        names = {"np": np, "pd": pd, "functools": functools, "PCA": PCA, "__name__": "notebook"}
        exec("\n" * blank_lines + source.format(value), names)
        return fingerprint(names["f"])

    assert of(1) == of(1, blank_lines=3) != of(2)


def test_an_exception_is_a_failed_row_with_its_traceback():
    def fragile(values):
        if len(values) == 100:
            raise KeyError("too many")
        return leading(values, 2)

    with pytest.warns(lk.StudyWarning, match="KeyError: .too many"):
        results = study(estimator=fragile).run()
    assert results.failures[["n", "estimator"]].drop_duplicates().values.tolist() == [[100, "mine"]]
    assert all(words in results.failures["reason"][0] for words in ("KeyError", "in fragile"))
    assert "test_studies.py" in results.failures["reason"][0]
    assert str(Path(__file__).parent) not in results.failures["reason"][0]
    assert (results.replicates["status"] == "failed").sum() == 3
    assert "ZeroDivisionError" in study(lambda n, rng: n / 0).run().failures["reason"][0]
    assert "needs 6 rows" in study(estimator=lambda x: V.T).run().failures["reason"][0]


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        ({"scenario": lambda n: n}, TypeError, "'007' must take"),
        ({"scenario": lambda n, rng: draw(n, np.random.default_rng(0))}, ValueError, "its seed"),
        ({"estimator": PCA}, TypeError, "give an instance"),
        ({"estimator": lambda values, other: 0}, TypeError, "'mine'.*other"),
        ({"estimator": lk.PCA(standardize=True)}, ValueError, "standardize"),
        ({"estimator": lk.WLRA(ridge=-1)}, ValueError, "ridge"),
        ({"metrics": {"mcc": lambda fit, sample: 0}}, ValueError, "built-in"),
        ({"metrics": ["subspace_eror"]}, ValueError, "subspace_error"),
        ({"sizes": [10.5]}, TypeError, "sizes"),
    ],
)
def test_a_mistake_in_a_study_is_named(mistake, error, words):
    with pytest.raises(error, match=words):
        study(**mistake).run()
