"""Times pyPLNmodels' PlnPCA. Arguments: a .npy file of counts, the rank, and perhaps the iterations.

Without iterations it runs at its defaults. The bound is computed again in double precision and with
exact factorials, since the package takes Stirling's formula.
"""

import sys
import time
from importlib.metadata import version

import numpy as np
from pyPLNmodels import PlnPCA
from scipy.special import gammaln


def main() -> None:
    counts = np.load(sys.argv[1])
    limits = {"maxiter": int(sys.argv[3]), "tol": 0.0} if len(sys.argv) > 3 else {}
    start = time.process_time()
    model = PlnPCA(counts, rank=int(sys.argv[2])).fit(**limits)
    seconds = time.process_time() - start

    parts = model.coef, model.components, model.latent_mean, model.latent_sqrt_variance
    intercepts, slopes, means, deviations = (np.asarray(part, dtype=np.float64) for part in parts)
    variances = deviations**2
    predictors = intercepts + means @ slopes.T
    rates = np.exp(predictors + variances @ (slopes**2).T / 2)
    expected_log_likelihood = np.sum(counts * predictors - rates - gammaln(counts + 1))
    divergence = np.sum(means**2 + variances - np.log(variances) - 1) / 2
    print("\nversion", version("pyPLNmodels"))
    print("seconds", seconds)
    print("bound", expected_log_likelihood - divergence)


if __name__ == "__main__":
    main()
