"""Prints estimators/src/supervised/erm/pytorch_steps.json: four SGD steps of a small network."""

from __future__ import annotations

import json

import torch
from torch import nn

ROWS = 37


def wave(count: int, salt: float) -> torch.Tensor:
    return torch.sin(0.37 * torch.arange(count, dtype=torch.float64) ** 2 + salt).float()


def steps(classifies: bool) -> dict[str, list[float]]:
    network = nn.Sequential(
        *(nn.Linear(3, 5, bias=False), nn.BatchNorm1d(5), nn.LeakyReLU(0.5)),
        *(nn.Linear(5, 4, bias=False), nn.BatchNorm1d(4), nn.LeakyReLU(0.5)),
        nn.Linear(4, 2),
    )
    # latentkit stores a weight matrix column by column.
    parameters = [parameter.data.t() for parameter in network.parameters()]
    sizes = [parameter.numel() for parameter in parameters]
    for parameter, values in zip(parameters, wave(sum(sizes), 1.0).split(sizes), strict=True):
        parameter.copy_(values.view(parameter.shape))

    x, y = wave(ROWS * 3, 2.0).view(ROWS, 3), wave(ROWS * 2, 3.0).view(ROWS, 2)
    y = (y > 0).float() if classifies else y
    criterion = nn.BCEWithLogitsLoss() if classifies else nn.MSELoss()
    sgd = torch.optim.SGD(network.parameters(), 0.05, 0.9, weight_decay=5e-4, nesterov=True)
    losses = []
    for rows in (ROWS, 20, 32, ROWS):
        sgd.zero_grad()
        loss = criterion(network(x[:rows]), y[:rows])
        loss.backward()
        sgd.step()
        losses.append(loss.item())
    losses.append(criterion(network.eval()(x), y).item())
    final = torch.cat([parameter.flatten() for parameter in parameters]).tolist()
    return {"losses": [round(v, 8) for v in losses], "parameters": [round(v, 8) for v in final]}


if __name__ == "__main__":
    tasks = {"regression": steps(False), "classification": steps(True)}
    print(json.dumps({"pytorch": torch.__version__, **tasks}))
