"""Peers of the ica estimators."""

from harness import Comparison

COMPARISONS: list[Comparison] = []
