"""A data model: one factor, and noise that is correlated between neighbouring columns.

To make another, change `draw`.
"""

import sys

import numpy as np
from numpy.typing import NDArray


def matrix(name: str, values: NDArray[np.float64]) -> str:
    numbers = " ".join(map(repr, values.ravel(order="F").tolist()))
    return f"{name} {values.shape[0]} {values.shape[1]} {numbers}"


def draw(request: dict[str, str]) -> list[str]:
    """The lines of the answer to one request."""
    rng = np.random.default_rng(int(request["seed"]))
    n, d = int(request["rows"]), int(request["parameter.dim"])
    rho = float(request["parameter.rho"])
    loadings = np.linspace(0.5, 1.5, d).reshape(d, 1)
    covariance = rho ** np.abs(np.subtract.outer(np.arange(d), np.arange(d)))
    noise = rng.standard_normal((n, d)) @ np.linalg.cholesky(covariance).T
    values = rng.standard_normal((n, 1)) @ loadings.T + noise
    return [matrix("values", values), matrix("loadings", loadings), "parameter noise 1"]


def main() -> None:
    print("latentkit 1", "end", sep="\n", flush=True)
    request: dict[str, str] = {}
    for line in sys.stdin:
        key, _, value = line.strip().partition(" ")
        request[key] = value
        if key == "end":
            print(*draw(request), "end", sep="\n", flush=True)
            request = {}


if __name__ == "__main__":
    main()
