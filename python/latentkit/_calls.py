"""Calls into the library that can be interrupted, and that show their progress."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from tqdm.auto import tqdm

from ._messages import error_of, warn
from ._native import Job, Refusal

T = TypeVar("T")

# In seconds: between looks at a call, before its bar shows, and for it to heed an interruption.
_POLL, _QUIET, _GRACE = 0.1, 1.0, 0.5

_LOG = logging.getLogger("latentkit")


@contextmanager
def python_errors(rank: str = "the rank") -> Iterator[None]:
    """Raises the library's errors as Python's. The refusal of a rank opens with `rank`."""
    try:
        yield
    except Refusal as refusal:
        raise error_of(refusal.args[0], refusal.args[1], rank) from None


def call(
    work: Callable[[Job], T],
    doing: str,
    threads: int,
    already_said: str | None = None,
    rank: str = "the rank",
) -> T:
    """Runs `work`, and passes on its warnings, except those that open with `already_said`."""
    job = Job(threads)
    try:
        with python_errors(rank):
            # Only the main thread hears Ctrl-C.
            is_main = threading.current_thread() is threading.main_thread()
            return _watched(work, job, doing) if is_main else work(job)
    finally:
        for note in job.notes():
            _LOG.info(note)
        warn("Input", (w for w in job.warnings() if not w.startswith(already_said or ())))


def _watched(work: Callable[[Job], T], job: Job, doing: str) -> T:
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work(job))
        except BaseException as error:
            result.set_exception(error)

    started, bar = time.monotonic(), None
    try:
        threading.Thread(target=run, name="latentkit", daemon=True).start()
        while not wait([result], _POLL).done:
            if bar is None and time.monotonic() - started > _QUIET and _shows_progress():
                bar = _bar(doing)
            if bar is not None:
                done, total = job.progress()
                bar.n, bar.total = done, max(done, total, 1)
                bar.refresh()
    except BaseException:
        # A step that does not heed this is left to end by itself.
        job.cancel()
        wait([result], _GRACE)
        raise
    finally:
        if bar is not None:
            bar.close()
    return result.result()


def _shows_progress() -> bool:
    wanted = os.environ.get("LATENTKIT_PROGRESS")
    if wanted:
        return wanted != "0"
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _bar(doing: str) -> Any:
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
    return tqdm(desc=doing, total=1, leave=False, bar_format=layout)
