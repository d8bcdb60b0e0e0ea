"""Python parts in worker processes. Each study is a script, as a user's would be."""

import subprocess
import sys
import textwrap

import pytest

SCRIPT = """
import os, sys, time, numpy as np, latentkit as lk
from sklearn.decomposition import FactorAnalysis
from latentkit import _workers

_workers.START_DELAY = 0.01
V = np.array([[1.0, 0], [1, 0], [1, 1], [0, 1], [0, 1], [1, -1]])

def draw(n, rng):
    return lk.Sample(rng.normal(size=(n, 2)) @ V.T + rng.normal(size=(n, 6)), basis=V)

class Leading:
    def fit(self, values):
        self.components_ = np.linalg.svd(values, full_matrices=False)[2][:2]
        return self

    def describe(self):
        return "a second member"

def process(fit, sample):
    with open("processes", "a") as file:
        print(os.getpid(), file=file)
    return float(fit.components_[0, 0]) ** 2

def mine(values):
    return values[:2].T

{definitions}

def run(n_jobs):
    estimators = dict(a=Leading(), b=FactorAnalysis(2), c=lk.PCA(), d=mine)
    study = lk.Study("s", sizes=[30, 60], replicates=6, scenarios=dict(s=draw),
                     estimators=estimators, metrics=dict(process=process))
    return study.run(n_jobs=n_jobs)

# The first replicate lasts until the workers are ready, however slow the machine is.
ran_locally = _workers.Workers.ran_locally
def patiently(self, task, answer):
    self._is_decided.wait(120)
    ran_locally(self, task, answer)
_workers.Workers.ran_locally = patiently

parallel = run(2)
used_workers = len(set(open("processes").read().split())) > 1
{checks}
serial = run(1)
assert parallel.replicates.equals(serial.replicates)
assert parallel.failures.equals(serial.failures)
"""

CASES = {
    "plain": ("", "assert used_workers"),
    "late side effect": (
        """
        seen = []
        def mine(values):
            if len(values) == 30:
                seen.append(values[0, 0])
            return values[:2].T
        """,
        "assert len(set(seen)) == 6",
    ),
    "cannot be pickled": (
        """
        import threading
        lock = threading.Lock()
        def mine(values):
            with lock:
                return values[:2].T
        """,
        "assert not used_workers",
    ),
    "module changed after import": (
        """
        open("own.py", "w").write("FIRST = 0\\ndef mine(x): return x[FIRST * (len(x) < 40):][:2].T")
        sys.path.insert(0, os.getcwd())
        import own
        own.FIRST = 5
        mine = own.mine
        """,
        "",
    ),
    "package changed after import": (
        """
        np.own_choice = 5
        def mine(values):
            return values[getattr(np, "own_choice", 0):][:2].T
        """,
        "",
    ),
    "failure": (
        """
        def mine(values):
            return values[:2].T if len(values) == 60 else 1 / 0
        """,
        "assert used_workers and len(parallel.failures) > 0",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_workers_give_the_rows_of_one_core_and_lose_no_side_effect(case, tmp_path):
    definitions, checks = CASES[case]
    script = SCRIPT.format(definitions=textwrap.dedent(definitions), checks=checks)
    command = [sys.executable, "-c", script]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stderr
