"""A metric: the largest error of any loading of the first factor. For another, change `score`."""

import sys

import numpy as np
from numpy.typing import NDArray


def score(matrices: dict[str, NDArray[np.float64]]) -> str:
    """The answer to one request."""
    if "loadings" not in matrices:
        return "skip"
    truth, estimate = matrices["true_loadings"][:, 0], matrices["loadings"][:, 0]
    return f"value {float(np.abs(np.sign(truth @ estimate) * estimate - truth).max())!r}"


def read_matrix(rows: int, columns: int) -> NDArray[np.float64]:
    cells = np.frombuffer(sys.stdin.buffer.read(8 * rows * columns), dtype="<f8")
    return cells.reshape((rows, columns), order="F")


def main() -> None:
    print("latentkit 1", "end", sep="\n", flush=True)
    shapes: dict[str, list[int]] = {}
    for line in sys.stdin.buffer:
        key, *words = line.decode().split()
        if key.startswith("matrix."):
            shapes[key.removeprefix("matrix.")] = [int(word) for word in words]
        elif key == "end":
            matrices = {name: read_matrix(*shape) for name, shape in shapes.items()}
            print(score(matrices), "end", sep="\n", flush=True)
            shapes = {}


if __name__ == "__main__":
    main()
