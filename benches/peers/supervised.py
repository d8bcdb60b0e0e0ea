"""Peers of the supervised estimators."""

from harness import Comparison

COMPARISONS: list[Comparison] = []
