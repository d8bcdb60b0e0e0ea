"""scikit-learn's FactorAnalysis as a latentkit estimator. To wrap another, change `fit`."""

import sys
import time

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import FactorAnalysis


def fit(data: NDArray[np.float64], request: dict[str, str]) -> list[str]:
    """The lines of the answer to one request."""
    model = FactorAnalysis(
        n_components=int(request["rank"]),
        tol=float(request.get("setting.tolerance", "1e-2")),
        svd_method="lapack",
    ).fit(data)
    # components_ is k × d, so its rows in order are the basis's columns in order.
    basis = " ".join(repr(float(value)) for value in model.components_.ravel())
    stop = "converged" if model.n_iter_ < model.max_iter else "iteration-limit"
    return [f"basis {basis}", f"objective {-float(model.loglike_[-1])!r}", f"stop {stop}"]


def main() -> None:
    print("latentkit 1", "end", sep="\n", flush=True)
    request: dict[str, str] = {}
    for line in sys.stdin.buffer:
        key, _, value = line.decode().strip().partition(" ")
        request[key] = value
        if key != "end":
            continue
        rows, columns = int(request["rows"]), int(request["columns"])
        cells = np.frombuffer(sys.stdin.buffer.read(8 * rows * columns), dtype="<f8")
        try:
            started = time.perf_counter()
            answer = fit(cells.reshape((rows, columns), order="F"), request)
            answer.append(f"seconds {time.perf_counter() - started}")
        except ValueError as error:
            answer = ["error " + " ".join(str(error).split())]
        print(*answer, "end", sep="\n", flush=True)
        request = {}


if __name__ == "__main__":
    main()
