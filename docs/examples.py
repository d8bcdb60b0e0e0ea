"""Runs the examples on pages of the manual, and puts their real output and figures into the pages.

Each page runs in an empty folder of its own. A TOML block whose first line is `# NAME` is saved
under that name. A `text` block that directly follows a `sh` or `python` block is replaced by that
block's output. An image `figures/PAGE/PATH` is copied from PATH in the page's folder.
"""

import contextlib
import io
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

BLOCK = re.compile(
    r"^```(?P<language>\w+)\n(?P<code>.*?)^```\n(?P<output>\n```text\n.*?^```\n)?",
    re.DOTALL | re.MULTILINE,
)


def run_commands(commands: str) -> str:
    """What the commands print, with both streams in the order in which a terminal shows them."""
    done = subprocess.run(
        ["sh", "-e", "-c", commands], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode != 0:
        sys.exit(f"{commands}failed:\n{done.stdout}")
    return done.stdout


def run_python(code: str, names: dict[str, Any]) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def refreshed(block: re.Match[str], names: dict[str, Any]) -> str:
    """Runs a block, and returns it with its present output. Python blocks share their `names`."""
    language, code = block["language"], block["code"]
    if language == "toml" and code.startswith("# "):
        Path(code.splitlines()[0].removeprefix("# ")).write_text(code, encoding="utf-8")
    if language not in ("sh", "python"):
        return block[0]
    output = run_commands(code) if language == "sh" else run_python(code, names)
    if block["output"] is None:
        return block[0]
    lines = "\n".join(line.rstrip() for line in output.strip("\n").splitlines())
    return f"```{language}\n{code}```\n\n```text\n{lines}\n```\n"


def refresh(page: Path) -> None:
    names: dict[str, Any] = {"__name__": "__main__"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = BLOCK.sub(lambda block: refreshed(block, names), page.read_text("utf-8"))
        for link, made in re.findall(rf"\]\((\.\./figures/{page.stem}/(.*?))\)", text):
            (page.parent / link).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(made, page.parent / link)
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        refresh(Path(argument).resolve())
