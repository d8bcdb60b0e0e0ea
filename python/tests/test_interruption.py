"""Long work, seen from outside."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import latentkit as lk

ENDLESS = {
    "fit": "lk.ERM(epochs=1_000_000).fit(X, X)",
    "bootstrap": "lk.Laplace(2, bootstrap=100_000).fit(X)",
    "study": "lk.run_study('unequal-noise', replicates=100_000, sizes=[100_000])",
    "function": "lk.Study('s', sizes=[9], replicates=2, scenarios={'a': {}},"
    " estimators={'b': lambda X: time.sleep(999)}).run()",
}


@pytest.mark.parametrize("work", ENDLESS)
def test_progress_shows_and_ctrl_c_leaves_a_working_interpreter(work):
    code = f"""
import signal, time, numpy as np, latentkit as lk
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).laplace(size=(2000, 8))
try:
    {ENDLESS[work]}
except KeyboardInterrupt:
    print(lk.PCA(2).fit(X).n_components_)
"""
    environment = os.environ | {"LATENTKIT_PROGRESS": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, **pipes) as child:
        try:
            assert b"%|" in child.stderr.read(20)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == b"2\n" and child.returncode == 0
        finally:
            child.kill()


@pytest.mark.filterwarnings("ignore::latentkit.LatentkitWarning")
def test_other_threads_run_during_a_fit():
    values = np.random.default_rng(0).laplace(size=(2000, 8))
    fit, wakes = threading.Thread(target=lk.ERM(epochs=500).fit, args=(values, values)), 0
    fit.start()
    while fit.is_alive():
        fit.join(0.001)
        wakes += 1
    assert wakes > 30
