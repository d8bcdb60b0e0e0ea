"""Peers of the low_rank estimators."""

from harness import Comparison

COMPARISONS: list[Comparison] = []
