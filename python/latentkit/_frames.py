"""The library's tables as labelled data frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ._labels import restored

if TYPE_CHECKING:
    from ._native import _Labelled


def component_names(rank: int) -> list[str]:
    return [f"c{a + 1}" for a in range(rank)]


@dataclass
class Labels:
    """What a model's variables and tasks are called: their names, or else their positions."""

    variables: pd.Index
    tasks: pd.Index

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any], given: Mapping[str, Any]) -> "Labels":
        """`given` has the columns' own labels by their text, if the model was fitted here."""
        variables = facts["variables"]
        if not facts["has_names"]:
            variables = pd.Index(facts["columns"]).get_indexer(variables)
        elif given:
            variables = [given[name] for name in variables]
        else:
            variables = restored(variables, facts["name_type"])
        index = pd.Index(variables, name="variable", tupleize_cols=False)
        return cls(index, pd.Index(facts["tasks"], name="task"))

    def frames(self, tables: Iterable["_Labelled"], rows: pd.Index) -> dict[str, pd.DataFrame]:
        """The library's `tables` by name, for data whose own index is `rows`."""
        return {
            name: pd.DataFrame(
                values, self._index(stands_for, pairs, len(values), rows), columns, copy=False
            )
            for name, stands_for, pairs, columns, values in tables
        }

    def _index(
        self, stands_for: str, pairs: Sequence[tuple[int, int]], height: int, rows: pd.Index
    ) -> pd.Index:
        if stands_for in ("cell", "pair"):
            first, second = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
            levels = [(rows if stands_for == "cell" else self.variables)[first].to_flat_index()]
            names = ["row", "variable"] if stands_for == "cell" else ["variable", "other"]
            return pd.MultiIndex.from_arrays([*levels, self.variables[second]], names=names)
        if stands_for == "component":
            return pd.Index(component_names(height), name=stands_for)
        known = {"variable": self.variables, "task": self.tasks, "row": rows}
        return known.get(stands_for, pd.RangeIndex(1, height + 1, name=stands_for))
