"""Peers of the marginal estimators."""

from harness import Comparison

COMPARISONS: list[Comparison] = []
