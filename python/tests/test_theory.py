"""Standard errors, and the theory of studies."""

import numpy as np
import pandas as pd
import pytest

import latentkit as lk

LOADINGS = np.array([[2.0], [1.5], [1.0], [1.0], [0.5]])


def draw(n: int, rng: np.random.Generator) -> lk.Sample:
    values = rng.normal(size=(n, 1)) @ LOADINGS.T + rng.normal(size=(n, 5))
    return lk.Sample(values, basis=LOADINGS)


def test_a_table_too_large_to_keep_gets_its_standard_errors_on_request() -> None:
    values = draw(40_000, np.random.default_rng(0)).values
    small = lk.PCA(1).fit(values[:2500])
    kept = small.tables_["standard_errors"]
    pd.testing.assert_frame_equal(small.standard_errors(values[:2500]), kept)
    large = lk.PCA(1).fit(values)
    assert "standard_errors" not in large.tables_
    np.testing.assert_allclose(4 * large.standard_errors(values), kept, rtol=0.1)


def test_a_plan_says_when_no_sample_is_enough() -> None:
    table = lk.plan_study("unequal-noise", error=0.02, only={"scenario": "cosine"})
    pca, ignoring = table.to_dict("records")
    assert pca["limit"] == pytest.approx(0.259694, abs=1e-6)
    assert np.isnan(pca["rows_needed"])
    assert ignoring["efficiency"] == pytest.approx(6.840 / 7.797, rel=0.02)
    with pytest.raises(ValueError, match="error"):
        lk.plan_study("unequal-noise", error=-1)


def test_a_function_as_scenario_has_andersons_variance() -> None:
    study = lk.Study(
        "own", sizes=[500], replicates=2, scenarios={"s": draw}, estimators={"pca": lk.PCA(1)}
    )
    signal = (LOADINGS**2).sum()
    assert study.plan()["variance"][0] == pytest.approx(4 * (signal + 1) / signal**2, rel=0.05)
