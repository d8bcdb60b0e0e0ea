"""The manual's Python runs, a page at a time."""

import re
from pathlib import Path

import pytest


@pytest.mark.filterwarnings("ignore::latentkit.StudyWarning")
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_code_of_a_page_runs(page, cli):
    text = (Path(__file__).parents[2] / page).read_text()
    blocks = re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL)
    assert blocks
    exec("".join(blocks), {"__name__": "__main__"})
