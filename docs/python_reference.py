"""Prints docs/reference/python.md from the docstrings of the installed package.

Only what latentkit itself defines is printed, and signatures have no annotations, so the page does
not depend on the versions of Python or of the dependencies.
"""

import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import latentkit as lk
from latentkit._catalogue import Setting
from latentkit._classes import CLASSES
from latentkit._parameters import RANK, shared_parameters

ESTIMATORS = list(CLASSES.values())

# Every public name that is not an estimator's class, under the heading of its section.
SECTIONS = {
    "Loading a model and choosing a rank": "load choose_rank RankChoice",
    "Comparing an estimate with the truth": (
        "subspace_error principal_angles congruence amari_distance mcc matching Matching latent_r2"
    ),
    "Running a study": "study_names study_text run_study plan_study",
    "Writing a study": "Study Sample Estimate Metric",
    "Results and figures": "Results read_results merge Figure",
    "Warnings": (
        "LatentkitWarning ConvergenceWarning IdentificationWarning BoundaryWarning DataWarning "
        "GuessWarning StudyWarning"
    ),
}

INTRODUCTION = """\
<!-- Written by docs/python_reference.py from the docstrings. Do not edit. -->

# Python reference

This page lists every public name of the package. `help()` shows the same text. The examples assume
`import latentkit as lk` and `import numpy as np`. For an introduction, read the
[Python tutorial](../tutorials/python.md)."""

LISTED_SECTIONS = ("Parameters", "Attributes", "Returns")
MAX_SIGNATURE_WIDTH = 100


def listing(body: str) -> str:
    """Converts the entries of a section such as Parameters to a Markdown list."""
    items = []
    for entry in re.split(r"\n(?=\S)", body):
        head, _, description = entry.partition("\n")
        name, _, kind = head.partition(" : ")
        label = f"`{name}` ({kind})" if kind else f"`{name}`"
        text = textwrap.indent(textwrap.dedent(description), "  ").strip()
        items.append(f"- {label}: {text}")
    return "\n".join(items)


def markdown(docstring: str | None) -> Iterator[str]:
    """Converts a docstring in numpydoc form to blocks of Markdown."""
    summary, *sections = re.split(r"\n\n(\w+)\n-{3,}\n", inspect.cleandoc(docstring or ""))
    yield summary
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        yield f"**{title}**"
        if title in LISTED_SECTIONS:
            yield listing(body)
        elif title == "Examples":
            yield f"```pycon\n{body}\n```"
        else:
            yield body


def signature(name: str, function: Callable[..., Any]) -> str:
    """The call of `function` as a code block, without `self` and without annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    call = f"{name}{inspect.Signature(parameters)}"
    return f"```text\n{textwrap.fill(call, MAX_SIGNATURE_WIDTH, subsequent_indent='    ')}\n```"


def is_ours(definition: object) -> bool:
    """Whether latentkit defines this class or function."""
    return (definition.__module__ or "").startswith("latentkit")


def own_members(cls: type) -> dict[str, Any]:
    """The public methods and properties of `cls` that latentkit defines."""
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        for name in vars(base):
            # Reading it from the class unwraps a method that scikit-learn makes conditional.
            member = None if name.startswith("_") else getattr(base, name, None)
            function = member.fget if isinstance(member, property) else member
            # scikit-learn adds methods of its own to each class, such as `set_fit_request`.
            if inspect.isfunction(function) and is_ours(base) and is_ours(function):
                members[name] = member
    return members


def own_settings(cls: type[lk.Estimator]) -> list[str]:
    """The names of the parameters that belong to this estimator's method."""
    return [setting.parameter for setting in cls._described.settings]


def class_names(classes: Iterable[type]) -> str:
    return ", ".join(f"`{cls.__name__}`" for cls in classes)


def availability(owners: list[type]) -> str:
    """A sentence that says which estimators have something, or nothing if all of them do."""
    others = [cls for cls in ESTIMATORS if cls not in owners]
    if not others:
        return ""
    if len(owners) <= len(others):
        return f"Available in {class_names(owners)}."
    return f"Available in all estimators except {class_names(others)}."


def estimator_table() -> str:
    """A table of the estimators' classes, each with a link to its own settings."""
    rows = ["| class | method | its own settings |", "|---|---|---|"]
    for name, cls in CLASSES.items():
        summary = cls._described.summary.replace("|", r"\|")
        settings = ", ".join(f"`{setting}`" for setting in own_settings(cls))
        rows.append(f"| [`{cls.__name__}`](estimators.md#{name}) | {summary} | {settings} |")
    return "\n".join(rows)


def common_parameters() -> str:
    """A list of the parameters that are not the settings of one estimator."""
    owners: dict[Setting, list[type]] = {}
    for cls in ESTIMATORS:
        for setting in (RANK, *shared_parameters(cls._described)):
            owners.setdefault(setting, []).append(cls)
    items = []
    for setting, classes in owners.items():
        name = setting.parameter
        own = [cls for cls in ESTIMATORS if name in own_settings(cls)]
        sentences = [setting.help, availability([*classes, *own])]
        if own:
            sentences.append(f"For {class_names(own)}, see the estimator's own setting instead.")
        label = f"`{name}` (`{setting.annotation}`, default `{setting.default!r}`)"
        items.append(f"- {label}: {' '.join(filter(None, sentences))}")
    return "\n".join(items)


def estimator_methods() -> Iterator[str]:
    """Describes each method of the estimators once, and says which estimators have it."""
    owners: dict[Callable[..., Any], list[type]] = {}
    for cls in ESTIMATORS:
        for method in own_members(cls).values():
            # scikit-learn's `set_output` wraps some methods, separately for each class.
            owners.setdefault(inspect.unwrap(method), []).append(cls)
    names = [method.__name__ for method in owners]
    for method, classes in owners.items():
        name = method.__name__
        is_supervised = method.__qualname__.startswith("Supervised.")
        suffix = " (supervised)" if is_supervised and names.count(name) > 1 else ""
        yield f"### `Estimator.{name}`{suffix}"
        yield signature(name, method)
        yield availability(classes)
        yield from markdown(method.__doc__)


def estimators() -> Iterator[str]:
    """The sections on the estimators."""
    yield "## Estimators"
    yield (
        "Each class links to the description of its own settings, which are keyword arguments in "
        "Python. [Choosing an estimator](../choosing.md) compares the methods."
    )
    yield estimator_table()
    yield "### Common parameters"
    yield "Only `n_components` can be given by position, as in `lk.PCA(2, standardize=True)`."
    yield common_parameters()
    yield "### `Estimator`"
    yield from markdown(lk.Estimator.__doc__)
    yield "## Methods of the estimators"
    yield "The estimators also inherit `get_params`, `set_params` and `set_output` from scikit-learn."
    yield from estimator_methods()


def entry(name: str) -> Iterator[str]:
    """Describes a public function, or a class with its methods and properties."""
    item = getattr(lk, name)
    yield f"### `{name}`"
    # Users do not construct the classes whose docstrings list no parameters.
    if inspect.isfunction(item) or "Parameters\n" in item.__doc__:
        yield signature(name, item)
    yield from markdown(item.__doc__)
    if inspect.isclass(item):
        for member_name, member in own_members(item).items():
            yield f"#### `{name}.{member_name}`"
            if not isinstance(member, property):
                yield signature(member_name, member)
            yield from markdown(member.__doc__)


def page() -> Iterator[str]:
    """The blocks of the whole page."""
    listed = {name for names in SECTIONS.values() for name in names.split()}
    listed |= {"Estimator", *(cls.__name__ for cls in ESTIMATORS)}
    if missing := sorted(set(dir(lk)) - listed):
        sys.exit(f"Add these public names to SECTIONS in docs/python_reference.py: {missing}")
    yield INTRODUCTION
    yield "## The package"
    yield from markdown(lk.__doc__)
    yield from estimators()
    for title, names in SECTIONS.items():
        yield f"## {title}"
        for name in names.split():
            yield from entry(name)


if __name__ == "__main__":
    # The bytes are written directly, so that the page is UTF-8 in every locale.
    sys.stdout.buffer.write(("\n\n".join(filter(None, page())) + "\n").encode())
