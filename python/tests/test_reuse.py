"""A stored row is reused only if what made it is known to be unchanged."""

import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest

import latentkit as lk
from latentkit._fingerprint import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore::latentkit.StudyWarning")

IMPORTS = """
import collections, dataclasses, decimal, enum, functools, logging, types, typing
import numpy as np, pandas as pd, polars as pl, scipy.sparse, scipy.stats, latentkit as lk
from sklearn.neighbors import KNeighborsRegressor
"""

# Each holds the number {}, which `scale()` gives back.
HOLDERS = {
    "frozen": "held = scipy.stats.norm(scale={})\ndef scale(): return held.std()",
    "polars": "held = pl.DataFrame(dict(a=[{}]))\ndef scale(): return held['a'][0]",
    "deque": "held = collections.deque([{}])\ndef scale(): return held[0]",
    "slots": "@dataclasses.dataclass(slots=True)\nclass A:\n by: int\nheld = A({})\n"
    "def scale(): return held.by",
    "written to": "held = dict(by={})\ndef scale():\n held['used'] = True\n return held['by']",
    "private": "class A:\n _by = {}\ndef scale(): return A._by",
    "attribute": "def scale(): return scale.by\nscale.by = {}",
    "bound": "get = dict(by={}).get\ndef scale(): return get('by')",
    "decimal": "held = decimal.Decimal({})\ndef scale(): return float(held)",
    "enum": "class A(enum.Enum):\n by = {}\ndef scale(): return A.by.value",
    "tuple": "class A(typing.NamedTuple):\n by: int\nheld = A({})\ndef scale(): return held.by",
    "set": "held = frozenset(['a', 'b', {}])\ndef scale(): return sum(held - set('ab'))",
    "masked": "held = np.ma.array([{}, 9], mask=[0, 1])\ndef scale(): return held.sum()",
    "sparse": "held = scipy.sparse.csr_array([[{}]])\ndef scale(): return held.sum()",
    "series": "held = pd.Series([{}], index=['a'])\ndef scale(): return held['a']",
    "fitted": "held = KNeighborsRegressor(1).fit([[0]], [{}])\n"
    "def scale(): return held.predict([[0]])[0]",
    "cached": "by = {}\n@functools.cache\ndef scale(): logging.getLogger('a').debug(''); return by",
    "submodule": "held = types.ModuleType('own')\nheld.sub = types.ModuleType('own.sub')\n"
    "held.sub.by = {}\ndef scale(): return held.sub.by",
}

# The value matters at a middle size alone, where no replay looks, so only its hash can tell.
DRAW = """
def draw(n, rng):
    noise = rng.normal(size=(n, 3)) * (scale() if n == 30 else 1)
    return lk.Sample(noise + rng.normal(size=(n, 1)), basis=np.ones((3, 1)))
"""


def defined(holder, value):
    names = {"__name__": "__main__"}
    exec(f"{IMPORTS}{HOLDERS[holder].format(value)}{DRAW}", names)
    return names["draw"]


def study(draw, replicates=2):
    parts = {"scenarios": {"s": draw}, "estimators": {"pca": lk.PCA()}}
    return lk.Study("test", sizes=[20, 30, 40], replicates=replicates, **parts)


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_value_is_hashed_whatever_holds_it(holder):
    first, same, edited = (fingerprint(defined(holder, value)) for value in (2, 2, 3))
    assert first == same != edited
    assert first.unhashable is None


def test_the_hashes_are_the_same_in_another_process():
    code = f"""
import runpy
names = runpy.run_path({__file__!r})
print([names["fingerprint"](names["defined"](holder, 2)) for holder in names["HOLDERS"]])
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert printed.stdout.strip() == str([fingerprint(defined(holder, 2)) for holder in HOLDERS])


@pytest.mark.parametrize("holder", ["frozen", "polars", "deque", "slots", "written to"])
def test_an_edited_value_is_refused_on_resuming_and_on_merging(holder, tmp_path):
    draw = defined(holder, 2)
    for index in range(2):
        study(draw).run(tmp_path / str(index), shard=(index, 2))
    study(defined(holder, 3)).run(tmp_path / "edited", shard=(1, 2))
    with pytest.raises(ValueError, match="`python:s` uses has changed"):
        lk.merge([tmp_path / "0", tmp_path / "edited"])
    with pytest.raises(ValueError, match="`python:s` uses has changed"):
        study(defined(holder, 3)).run(tmp_path / "0", shard=(0, 2))
    lk.merge([tmp_path / "0", tmp_path / "1"], tmp_path / "whole")
    with pytest.raises(ValueError, match="`python:s` uses has changed"):
        study(defined(holder, 3), replicates=3).run(tmp_path / "whole")


def test_what_cannot_be_hashed_counts_as_changed_unless_it_is_assumed_unchanged(tmp_path):
    lock, scale = threading.Lock(), [1.0]

    def draw(n, rng):
        with lock:
            return lk.Sample(rng.normal(size=(n, 3)) * [scale[0], 1, 1], basis=np.ones((3, 1)))

    shards = [tmp_path / "0", tmp_path / "1"]
    for index, folder in enumerate(shards):
        study(draw).run(folder, shard=(index, 2))
    refusal = "lock in `lock`, which cannot be hashed.*assume_unchanged=True"
    with pytest.raises(ValueError, match=refusal):
        lk.merge(shards)
    lk.merge(shards, tmp_path / "whole", assume_unchanged=True)
    with pytest.raises(ValueError, match=refusal):
        study(draw, 3).run(tmp_path / "whole")
    grown = study(draw, 3).run(tmp_path / "whole", assume_unchanged=True)
    assert grown.replicates.equals(study(draw, 3).run().replicates)

    # The assumption does not outweigh a result that has changed.
    scale[0] = 2.0
    with pytest.raises(ValueError, match="no longer gives the stored value"):
        study(draw, 4).run(tmp_path / "whole", assume_unchanged=True)
    study(draw).run(tmp_path / "edited", shard=(1, 2))
    with pytest.raises(ValueError, match="another result"):
        lk.merge([shards[0], tmp_path / "edited"], assume_unchanged=True)


def test_an_edited_file_is_found_in_any_of_many_scenarios(tmp_path):
    def scenario(index):
        def draw(n, rng):
            scale = float(Path(file).read_text()) if index == 7 else 1.0
            return lk.Sample(rng.normal(size=(n, 3)) * [scale, 1, 1], basis=np.ones((3, 1)))

        return draw

    file = str(tmp_path / "scale")
    parts = {"scenarios": {f"s{i}": scenario(i) for i in range(14)}, "estimators": {"pca": "pca"}}
    many = lk.Study("many", sizes=[20], replicates=2, **parts)
    Path(file).write_text("1")
    many.run(tmp_path / "0", shard=(0, 2))
    Path(file).write_text("2")
    with pytest.raises(ValueError, match="no longer gives the stored value in `s7`"):
        many.run(tmp_path / "0", shard=(0, 2))
    many.run(tmp_path / "1", shard=(1, 2))
    with pytest.raises(ValueError, match="another result on the same replicate of `s7`"):
        lk.merge([tmp_path / "0", tmp_path / "1"])


def test_a_module_that_a_function_imports_is_followed(tmp_path, monkeypatch):
    def of(value):
        folder = tmp_path / str(value)
        folder.mkdir(exist_ok=True)
        source = f"""
            BY = {value}
            def scale():
                return BY
        """
        (folder / "own_helper.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(folder)
        monkeypatch.delitem(sys.modules, "own_helper", raising=False)
        return fingerprint(uses_helper)

    def uses_helper():
        from own_helper import scale

        return scale()

    assert of(1) == of(1) != of(2)
