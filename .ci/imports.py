"""Refuses import cycles, and imports through a crate's root, in the given source folders.

Cycles are sought between files, and again between siblings with all that lies under each.
cargo-modules does not serve: its `--acyclic` counts a type and its own methods as a cycle.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]
Graph = dict[Module, set[Module]]

NOT_CODE = re.compile(r"""//[^\n]*|r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'""", re.S)
INLINE_MODULE = re.compile(r"\bmod \w+ \{|[{}]")
PATH_START = re.compile(r"(?<![\w:$])\w+(?=::)")
TOKEN = re.compile(r"\s*(::|\w+|.)", re.S)


def module_of(file: Path, root: Path) -> Module:
    parts = file.relative_to(root).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib") else parts


def paths_at(code: str, start: int) -> Iterator[Module]:
    """The path that begins at `start`, or each path of the tree that does."""
    prefixes: list[Module] = []
    path: Module = ()
    last = "::"
    for token in (match[1] for match in TOKEN.finditer(code, start)):
        if token == "{" and last == "::":
            prefixes.append(path)
        elif token in (",", "}") and prefixes:
            if last not in (",", "}"):
                yield path
            path = prefixes[-1] if token == "," else prefixes.pop()
            if not prefixes:
                return
        elif token.isidentifier() and last in ("::", "{", ","):
            path += (token,)
        elif token != "::" and not prefixes:
            yield path
            return
        last = token


def inline_depth(code: str, position: int) -> int:
    """How many inline modules enclose `position`."""
    opened: list[bool] = []
    for brace in INLINE_MODULE.findall(code, 0, position):
        if brace == "}":
            opened.pop()
        else:
            opened.append(brace != "{")
    return sum(opened)


def imports(code: str, here: Module, modules: set[Module]) -> Iterator[tuple[Module, Module]]:
    """Each path into this crate, with the module that it reaches."""
    for match in PATH_START.finditer(code):
        if match[0] not in ("crate", "super", "self") and (*here, match[0]) not in modules:
            continue
        scope = here + ("",) * inline_depth(code, match.start())
        for path in paths_at(code, match.start()):
            target = scope
            for name in path:
                if name in ("crate", "super"):
                    target = () if name == "crate" else target[:-1]
                elif (*target, name) in modules:
                    target += (name,)
                elif name != "self":
                    break
            yield path, tuple(filter(None, target))


def siblings(a: Module, b: Module) -> tuple[Module, Module]:
    """The ancestors of `a` and `b` where their paths part, or else the two themselves."""
    depth = next((i + 1 for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
    return a[:depth], b[:depth]


def cycles(graph: Graph) -> Iterator[str]:
    """One cycle after another, until none is left."""
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
            yield "import cycle: " + " -> ".join("::".join(module) for module in cycle)
            graph[cycle[0]].remove(cycle[1])


def faults(root: Path) -> Iterator[str]:
    files = {module_of(file, root): file for file in sorted(root.rglob("*.rs"))}
    by_file: Graph = defaultdict(set)
    by_sibling: Graph = defaultdict(set)
    for here, file in files.items():
        code = NOT_CODE.sub("''", file.read_text(encoding="utf-8"))
        for path, target in imports(code, here, set(files)):
            if here and not target:
                yield f"{file}: `{'::'.join(path)}` is imported through the crate root"
            elif here and target != here:
                by_file[here].add(target)
                importer, imported = siblings(here, target)
                by_sibling[importer].add(imported)
    yield from (f"{root}: {cycle}" for cycle in sorted({*cycles(by_file), *cycles(by_sibling)}))


if __name__ == "__main__":
    found = [fault for folder in sys.argv[1:] for fault in faults(Path(folder))]
    sys.exit("\n".join(found) or None)
