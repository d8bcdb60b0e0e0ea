"""Long work, seen from outside."""

import os
import signal
import subprocess
import sys
import threading
import time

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


ESTIMATORS = {
    "busy": "while waiting(): np.linalg.svd(X)",
    "asleep": "waiting() and time.sleep(999)",
    "swallowing": "with contextlib.suppress(KeyboardInterrupt): waiting() and time.sleep(999)",
}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_ctrl_c_in_a_python_estimator_frees_the_folder_and_exits_cleanly(estimator, tmp_path):
    code = f"""
import contextlib, os, signal, time, numpy as np, latentkit as lk
signal.signal(signal.SIGINT, signal.default_int_handler)

def waiting():
    return os.environ["WAIT"]

def estimate(X):
    if waiting():
        print("started", flush=True)
    {ESTIMATORS[estimator]}
    return X[:2].T

study = lk.Study("s", sizes=[50], replicates=4, scenarios={{"a": {{}}}}, estimators={{"b": estimate}})
os.environ["WAIT"] = "yes"
try:
    study.run("out", n_jobs=2)
except KeyboardInterrupt:
    os.environ["WAIT"] = ""
    assert not os.path.exists("out/journal.log")
    print(len(study.run("out").replicates))
    raise
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as child:
        try:
            assert child.stdout.readline() == "started\n"
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            printed, errors = child.communicate(timeout=60)
        finally:
            child.kill()
    assert printed == "4\n" and errors.splitlines()[-1].startswith("KeyboardInterrupt"), errors
    assert child.returncode == -signal.SIGINT


@pytest.mark.filterwarnings("ignore::latentkit.LatentkitWarning")
def test_other_threads_run_during_a_fit():
    values = np.random.default_rng(0).laplace(size=(2000, 8))
    fit, wakes = threading.Thread(target=lk.ERM(epochs=500).fit, args=(values, values)), 0
    fit.start()
    while fit.is_alive():
        fit.join(0.001)
        wakes += 1
    assert wakes > 30
