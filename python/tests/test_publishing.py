"""Inference studies, swept functions, revision, hand-over and Matplotlib."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import latentkit as lk

pytestmark = pytest.mark.filterwarnings("error::latentkit.StudyWarning")

LOADINGS = np.array([1.0, 2.0, 3.0])


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def draw(n, rng, mean, sd=1.0):
    values = mean + sd * (rng.normal(size=(n, 1)) * LOADINGS + rng.normal(size=(n, 3)))
    return lk.Sample(values, loadings=LOADINGS, parameters={"means": [mean] * 3, "sd": sd})


def wald(values):
    errors = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    leading = -np.linalg.svd(values - values.mean(axis=0), full_matrices=False)[2][0] * 14**0.5
    return {
        "means": lk.Estimate(values.mean(axis=0), standard_error=errors),
        "loadings": lk.Estimate(leading, interval=(leading - 1, leading + 2)),
        "sd": 2,
    }


def study(estimator=wald, **more):
    scenarios = {"s": {"model": draw, "sweep": {"mean": np.array([0.5, 2])}}}
    parts = {"scenarios": scenarios, "estimators": {"_w $x$": estimator}}
    return lk.Study("test", **{"sizes": [40, 80], "replicates": 5} | parts | more)


def test_standard_errors_and_intervals_give_the_measures_of_their_estimates():
    results = study(replicates=150, sizes=[200]).run()
    assert results.performance["mean"].dtype == float
    means = results.estimates[results.estimates.estimand.str.startswith("means")]
    assert (means.truth == means["mean"]).all()
    covers = (means.estimate - means.truth).abs() <= 1.959963984540054 * means.standard_error
    family = results.families.query("family == 'means' and measure == 'coverage'")
    np.testing.assert_allclose(family.value, covers.groupby(means["mean"]).mean())
    assert (abs(family.value - 0.95) < 3 * family.mcse).all() and (family.fits == 150).all()

    # A loading whose sign is turned takes its interval along.
    loadings = results.estimates.query("estimand == 'loadings[3,1]'")
    np.testing.assert_allclose(loadings.estimate, 3, atol=0.3)
    assert ((loadings.low < loadings.estimate) & (loadings.estimate < loadings.high)).all()
    assert results.performance.query("estimand == 'sd' and measure == 'bias'").value.eq(1).all()


@pytest.mark.parametrize(
    "answer",
    [
        lk.Estimate(1.0),
        {"sd": lk.Estimate(1.0, standard_error=-1)},
        {"sd": lk.Estimate(1.0, interval=(2, 1))},
        {"means": lk.Estimate([1, 2, 3], standard_error=[1, 2])},
        {"sd": "one"},
        {"loadings": [1, 2]},
    ],
)
def test_a_malformed_estimate_is_a_failed_row(answer):
    with pytest.warns(lk.StudyWarning, match="Error: "):
        results = study(lambda values: answer, sizes=[10], replicates=1).run()
    assert (results.replicates.status == "failed").all()


def test_parameters_may_be_fixed_swept_or_growing_and_may_set_the_rank():
    def wide(n, rng, dim, k=1, label="a"):
        return lk.Sample(rng.normal(size=(n, dim)) * k, rank=k, truth=label)

    scenario = {"model": wide, "label": "long", "per_n": {"dim": 0.11}, "sweep": {"k": [1, 2]}}
    metrics = [
        "rank_selected",
        lambda fit, sample: sample.values.shape[1] + len(sample.truth) / 10,
    ]
    arguments = {"estimators": {"pca": lk.PCA()}, "metrics": metrics, "replicates": 1}
    summary = study(scenarios={"s": scenario}, **arguments).run().summary
    assert summary["mean"].tolist() == [1, 4.4, 1, 9.4, 2, 4.4, 2, 9.4]
    with pytest.raises(ValueError, match="labl"):
        study(scenarios={"s": scenario | {"labl": "x"}}, **arguments).run()
    with pytest.raises(TypeError, match="dim"):
        study(scenarios={"s": {"model": wide}}, **arguments).run()


def test_a_metric_is_added_to_a_finished_folder():
    before = study().run("out")
    metrics = {"first": lambda fit, sample: fit["means"].value[0]}
    after = study(metrics=metrics).run("out")
    assert after.replicates.equals(study(metrics=metrics).run().replicates)
    assert after.timings.equals(before.timings)


SCRIPT = """
import sys
import scipy.stats
import latentkit as lk

def draw(n, rng, df=3):
    return lk.Sample(scipy.stats.t(df).rvs((n, 2), rng) * [3, 1], basis=[1, 0])

scenarios = {"t": {"model": draw, "sweep": {"df": [3, 9]}}}
study = lk.Study("s", sizes=[20], replicates=2, scenarios=scenarios, estimators={"pca": lk.PCA()})
print((study.repeat(*sys.argv[1:]) if sys.argv[1:] else study.run("out", seed=7)).rows_agree)
"""


def test_a_folder_has_the_script_that_repeats_it():
    def run(*arguments):
        return subprocess.check_output([sys.executable, *arguments], text=True).strip()

    Path("mine.py").write_text(SCRIPT)
    assert run("mine.py") == "None"
    Path("mine.py").unlink()
    assert run("out/source/mine.py", "out", "again") == "True"
    provenance = json.loads(Path("out/manifest.json").read_text())["provenance"]
    assert provenance["packages"].keys() == {"Python", "latentkit", "numpy", "scipy"}
    report = Path("out/report.html").read_text()
    assert "def draw(n, rng, df=3):" in report and np.__version__ in report
    with pytest.raises(ValueError, match="python:t"):
        lk.run_study("out")


def test_a_repeat_with_other_code_says_that_the_rows_differ():
    study().run("out")
    assert study(sizes=[9]).repeat("out").rows_agree
    with pytest.warns(lk.StudyWarning):
        assert study(lambda values: wald(values[1:])).repeat("out").rows_agree is False


def test_results_draw_their_numbers_onto_axes_and_their_text_as_text():
    results = study().run()
    page, axes = plt.subplots(1, 2)
    results.plot(ax=axes, metrics=["bias"], estimands=["means"], colours=["navy"])
    curve = axes[1].lines[-1]
    wanted = results.families.query("family == 'means' and measure == 'bias' and mean == 2")
    np.testing.assert_array_equal(curve.get_xydata(), wanted[["n", "value"]])
    assert curve.get_color() == "#000080" and axes[1].get_xscale() == "log"
    assert [text.get_text() for text in axes[0].get_legend().get_texts()] == [r"_w \$x\$"]
    page.canvas.draw()
    with pytest.raises(ValueError, match="2 axes"):
        results.plot(ax=axes[0])
    for options in ({"width": 3}, {"colours": ["blurple"]}, {"metrics": ["covrage"]}):
        with pytest.raises(ValueError):
            results.draw(**options)

    zipper = pickle.loads(pickle.dumps(results)).plot("zipper")
    assert zipper[0].figure.get_figwidth() == pytest.approx(6.25)
    results.draw(width="3in").save("my plot.tex")
    assert "my-plot-points.csv" in Path("my plot.tex").read_text("utf-8")
    assert Path("my-plot-points.csv").exists()


def test_a_fit_draws_onto_axes_and_takes_a_style(X):
    model = lk.PCA(2).fit(X)
    ax = model.plot(X, "scores", ax=plt.subplots()[1])
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), model.transform(X))
    biplot = model.figures(X)["biplot"].styled(width="3in", title=False)
    assert 'width="216.00pt"' in biplot.svg
    assert {text.get_text() for text in biplot.plot().texts} == set(X.columns)
    assert ">q7<" in model.figures(X[:20].rename(index="q{}".format))["biplot"].svg
