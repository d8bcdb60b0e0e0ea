"""Work that does not fit under `ulimit -v` is a MemoryError. `benches/memory_sweep.py` has more."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")

CODE = """
import resource, sys, warnings, numpy as np, scipy.sparse, latentkit as lk
from latentkit import ERM, PCA
warnings.simplefilter("ignore")
# What the imports take depends on the optional packages that are installed.
taken = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
limit = taken + int(sys.argv[1]) * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
rng = np.random.default_rng(0)
X = rng.random((100_000, 4))
tall = scipy.sparse.coo_array(([1.0, 2, 3], ([0, 1, 2], [0, 1, 2])), shape=(60_000_000, 10))
for work in (
    lambda: lk.ERM(widths=[8192], batch_size=10**5, epochs=1).fit(X, X),
    lambda: lk.VarianceIgnoring(2).fit(np.where(np.eye(20, 15_000), np.nan, rng.random((20, 15_000)))),
    lambda: lk.PCA(2).fit_transform(tall),
):
    try:
        work()
    except MemoryError:
        print("refused")
print(lk.PCA(2).fit(X).n_components_)
"""


@pytest.mark.parametrize("megabytes", [400, 3400])
def test_oversized_work_is_refused_and_the_interpreter_goes_on(megabytes):
    done = subprocess.run(
        [sys.executable, "-c", CODE, str(megabytes)],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert (done.returncode, done.stdout.split()) == (0, ["refused"] * 3 + ["2"]), done.stderr
