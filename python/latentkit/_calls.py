"""Calls into the library that can be interrupted, and that show their progress."""

import atexit
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar

from tqdm.auto import tqdm

from ._messages import error_of, warn
from ._native import Job, Refusal
from ._turns import Turns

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
    turns: Turns | None = None,
) -> T:
    """Runs `work`, and passes on its warnings, except those that open with `already_said`.

    A study gives the `turns` through which `work` calls back into Python.
    """
    job = Job(threads)
    try:
        with python_errors(rank):
            if threading.current_thread() is threading.main_thread():
                with _cancelling_on_ctrl_c(job, turns):
                    return _watched(work, job, doing, turns)
            return work(job) if turns is None else _watched(work, job, None, turns)
    finally:
        for note in job.notes():
            _LOG.info(note)
        warn("Input", (w for w in job.warnings() if not w.startswith(already_said or ())))


def _cancel(job: Job, turns: Turns | None) -> None:
    job.cancel()
    if turns is not None:
        turns.close()


@contextmanager
def _cancelling_on_ctrl_c(job: Job, turns: Turns | None) -> Iterator[None]:
    """Cancels `job` even if the user's code swallows the KeyboardInterrupt, as scikit-learn's
    networks do. Their half-trained fit must not become a row."""
    previous = signal.getsignal(signal.SIGINT)
    if not callable(previous):
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            previous(number, frame)
        except BaseException:
            _cancel(job, turns)
            raise

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _watched(work: Callable[[Job], T], job: Job, doing: str | None, turns: Turns | None) -> T:
    """Runs `work` on another thread, so that this one can hear Ctrl-C and take the `turns`."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work(job))
        except BaseException as error:
            result.set_exception(error)

    thread = _started(run)
    try:
        with _progress_shown(job, doing):
            if turns is not None:
                turns.serve(result)
            while not wait([result], _POLL).done:
                pass
    except BaseException:
        _cancel(job, turns)
        # A step that does not heed this is left to end by itself, but before the interpreter does.
        # A study is waited for, since it holds its folder's lock.
        atexit.register(thread.join)
        wait([result], _GRACE if turns is None else None)
        raise
    return result.result()


def _started(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name="latentkit", daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        raise MemoryError(f"there is no room for a thread to work on ({error})") from None
    return thread


@contextmanager
def _progress_shown(job: Job, doing: str | None) -> Iterator[None]:
    """Draws the bar from a thread of its own, since the caller's may be busy with the user's code."""
    if doing is None or not _shows_progress():
        yield
        return
    finished = threading.Event()

    def draw() -> None:
        if finished.wait(_QUIET):
            return
        with _bar(doing) as bar:
            while not finished.wait(_POLL):
                done, total = job.progress()
                bar.n, bar.total = done, max(done, total, 1)
                bar.refresh()

    thread = _started(draw)
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _shows_progress() -> bool:
    wanted = os.environ.get("LATENTKIT_PROGRESS")
    if wanted:
        return wanted != "0"
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _bar(doing: str) -> Any:
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
    return tqdm(desc=doing, total=1, leave=False, bar_format=layout)
