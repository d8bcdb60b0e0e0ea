"""erm against a plain PyTorch loop."""

from __future__ import annotations

import io

import numpy as np

from harness import Bench, Comparison, Matrix, Result

TRAINING, VALIDATION, TEST, HIDDEN, EPOCHS = 5000, 1250, 5000, 100, 1000


def paper_data(d: int) -> tuple[Matrix, Matrix]:
    """Binary latents under a two-layer mixing, with d regression tasks."""
    rng = np.random.default_rng(1)

    def layer() -> Matrix:
        pool = rng.uniform(-1, 1, (200, d, d))
        pool /= np.linalg.norm(pool, axis=1, keepdims=True)
        return np.asarray(pool[np.argmin(np.linalg.cond(pool))], dtype=np.float64)

    z = rng.integers(0, 2, (TRAINING + VALIDATION + TEST, d)).astype(np.float64)
    hidden = z @ layer().T
    x = np.maximum(hidden, 0.2 * hidden) @ layer().T
    y = 50 / np.sqrt(d) * z @ rng.standard_normal((d, d)) + rng.standard_normal(z.shape)
    return x, y


def erm(bench: Bench, d: int) -> Result:
    x, y = paper_data(d)
    n = TRAINING + VALIDATION
    predictions = bench.new_path("predictions.npy")
    inputs = (bench.save(x[:n]), bench.save(y[:n]), bench.save(x[n:]))
    peer = bench.script("erm_torch.py", *inputs, predictions, bench.threads)
    ours = bench.fit("erm", x[:n], d, {"epochs": EPOCHS}, targets=y[:n], repeats=3)
    table = bench.command("transform", ours.folder / "model.json", inputs[2], "--predict")
    our_predictions = np.loadtxt(io.StringIO(table), delimiter=",", skiprows=1)[:, -d:]

    def unexplained(predicted: Matrix) -> float:
        return float(np.mean(np.mean((y[n:] - predicted) ** 2, axis=0) / y[n:].var(axis=0)))

    # Every weight is used once forward and twice backward, but the first layer's only once backward.
    first, rest = d * HIDDEN, HIDDEN * d + d * d
    products = TRAINING * (2 * first + 3 * rest) + VALIDATION * (first + rest)
    return Result(
        ours.seconds,
        float(peer["seconds"]),
        "1 − R² on test rows",
        unexplained(our_predictions),
        unexplained(np.load(predictions)),
        peer["version"],
        # The two sides draw other initial weights, splits and batches.
        tolerance=0.1,
        work={"product-f32": 2.0 * EPOCHS * products},
    )


COMPARISONS = [
    Comparison("erm, 1,000 epochs, d = 16", "a plain PyTorch loop", 5, lambda b: erm(b, 16)),
    Comparison("erm, 1,000 epochs, d = 50", "a plain PyTorch loop", 3.5, lambda b: erm(b, 50)),
]
