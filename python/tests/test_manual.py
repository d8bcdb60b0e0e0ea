"""The manual's Python code runs, and its Python reference is up to date."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.filterwarnings("ignore::latentkit.StudyWarning")
@pytest.mark.parametrize("page", ["README.md", "docs/tutorials/python.md"])
def test_the_code_of_a_page_runs(page, cli):
    text = (ROOT / page).read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL)
    assert blocks
    exec("".join(blocks), {"__name__": "__main__"})


def test_the_reference_page_is_what_its_script_prints():
    script = ROOT / "docs/python_reference.py"
    done = subprocess.run([sys.executable, script], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    assert page == done.stdout, "run `docs/regenerate reference`"
