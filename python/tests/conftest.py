import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest

matplotlib.use("agg")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in a folder of its own, which is also the working one."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        words = line.split() if isinstance(line, str) else line
        done = subprocess.run(
            [sys.executable, "-m", "latentkit", *words], capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def read():
    return lambda path, **more: pd.read_csv(path, float_precision="round_trip", **more)


@pytest.fixture
def tables():
    """300 rows with two skewed latents, as each kind of value, and labels."""
    rng = np.random.default_rng(5)
    latents = rng.exponential(size=(300, 2)) - 1
    signal = latents @ rng.normal(size=(2, 8))
    values = {
        "real": 3 + signal + rng.normal(size=signal.shape) * np.linspace(0.2, 0.8, 8),
        "binary": rng.random(signal.shape) < 1 / (1 + np.exp(-signal)),
        "counts": rng.poisson(np.exp(1 + 0.3 * signal)),
    }
    frames = {
        kind: pd.DataFrame(one.astype(float), columns=list("abcdefgh"))
        for kind, one in values.items()
    }
    labels = latents @ rng.normal(size=(2, 6)) + 0.1 * rng.normal(size=(300, 6))
    return frames | {"labels": pd.DataFrame(labels, columns=list("uvwxyz"))}


@pytest.fixture
def X(tables):
    return tables["real"]
