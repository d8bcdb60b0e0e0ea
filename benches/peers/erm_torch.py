"""The paper's regression network in PyTorch: erm_torch.py X Y TEST_X PREDICTIONS THREADS."""

from __future__ import annotations

import copy
import sys
import time

import numpy as np
import torch
from torch import nn

EPOCHS, BATCH, HIDDEN = 1000, 512, 100


def train(x: torch.Tensor, y: torch.Tensor, epochs: int) -> nn.Module:
    """Trains on the first four fifths of the rows, and keeps the best epoch on the rest."""
    (n, d), tasks = x.shape, y.shape[1]
    training = n - n // 5
    network = nn.Sequential(
        *(nn.Linear(d, HIDDEN, bias=False), nn.BatchNorm1d(HIDDEN), nn.LeakyReLU(0.5)),
        *(nn.Linear(HIDDEN, d, bias=False), nn.BatchNorm1d(d), nn.LeakyReLU(0.5)),
        nn.Linear(d, tasks),
    )
    sgd = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=5e-4, nesterov=True)
    schedule = torch.optim.lr_scheduler.StepLR(sgd, 50, 0.5)
    least, best = float("inf"), network.state_dict()
    for _ in range(epochs):
        network.train()
        for rows in torch.randperm(training).split(BATCH):
            sgd.zero_grad()
            nn.functional.mse_loss(network(x[rows]), y[rows]).backward()
            sgd.step()
        schedule.step()
        with torch.no_grad():
            loss = nn.functional.mse_loss(network.eval()(x[training:]), y[training:]).item()
        if loss < least:
            least, best = loss, copy.deepcopy(network.state_dict())
    network.load_state_dict(best)
    return network.eval()


def main() -> None:
    x, y, test = (torch.from_numpy(np.load(path)).float() for path in sys.argv[1:4])
    torch.set_num_threads(int(sys.argv[5]))
    torch.manual_seed(0)
    train(x, y, 2)  # PyTorch loads much of itself at the first step.
    start = time.perf_counter()
    network = train(x, y, EPOCHS)
    print("seconds", time.perf_counter() - start)
    print("version", torch.__version__)
    np.save(sys.argv[4], network(test).detach().double().numpy())


if __name__ == "__main__":
    main()
