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

from ._dispatcher import Dispatcher
from ._native import Job
from ._warnings import warn

T = TypeVar("T")

# The seconds between looks at a running call.
_POLL_INTERVAL = 0.1
# The seconds before a progress bar shows.
_PROGRESS_DELAY = 1.0
# The seconds that a call is given to heed an interruption.
_GRACE_PERIOD = 0.5

_LOG = logging.getLogger("latentkit")


def call(
    work: Callable[[Job], T],
    activity: str,
    threads: int,
    dispatcher: Dispatcher | None = None,
    is_quick: bool = False,
) -> T:
    """Runs `work` on this many `threads`, logs its notes and raises its warnings.

    `activity` labels the progress bar. A study gives the `dispatcher` through which `work` calls
    back into Python.

    Work that `is_quick` runs on the caller's thread, where it cannot be interrupted.
    """
    job = Job(threads)
    try:
        if is_quick:
            return work(job)
        if threading.current_thread() is threading.main_thread():
            with _cancelling_on_ctrl_c(job, dispatcher):
                return _run_in_thread(work, job, activity, dispatcher)
        return work(job) if dispatcher is None else _run_in_thread(work, job, None, dispatcher)
    finally:
        for note in job.notes():
            _LOG.info(note)
        if warnings := job.warnings():
            warn("input", warnings)


def _cancel(job: Job, dispatcher: Dispatcher | None) -> None:
    """Stops the library, and fails its pending calls back into Python."""
    job.cancel()
    if dispatcher is not None:
        dispatcher.close()


@contextmanager
def _cancelling_on_ctrl_c(job: Job, dispatcher: Dispatcher | None) -> Iterator[None]:
    """Within the block, Ctrl-C cancels `job` and closes `dispatcher` before it raises.

    The user's code may swallow the KeyboardInterrupt, as scikit-learn's neural networks do, and
    a half-trained fit must not be recorded as a result.
    """
    previous = signal.getsignal(signal.SIGINT)
    if dispatcher is None or not callable(previous):
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            previous(number, frame)
        except BaseException:
            _cancel(job, dispatcher)
            raise

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _run_in_thread(
    work: Callable[[Job], T], job: Job, activity: str | None, dispatcher: Dispatcher | None
) -> T:
    """Runs `work` on another thread, so that this one can get Ctrl-C and serve the `dispatcher`.

    `activity` labels the progress bar, and None shows no bar. If the wait is interrupted, `job` is
    cancelled.
    """
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work(job))
        except BaseException as error:
            result.set_exception(error)

    thread = _start_thread(run)
    try:
        with _progress_bar(job, activity):
            if dispatcher is not None:
                dispatcher.serve(result)
            while not wait([result], _POLL_INTERVAL).done:
                pass
    except BaseException:
        _cancel(job, dispatcher)
        # A step that does not heed this is left to end by itself, but before the interpreter does.
        # A study is waited for, since it holds its folder's lock.
        atexit.register(thread.join)
        wait([result], _GRACE_PERIOD if dispatcher is None else None)
        raise
    return result.result()


def _start_thread(target: Callable[[], None]) -> threading.Thread:
    """Starts a daemon thread, or raises MemoryError if there is no room for its stack."""
    thread = threading.Thread(target=target, name="latentkit", daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        raise MemoryError(f"there is not enough memory to start a thread ({error})") from None
    return thread


@contextmanager
def _progress_bar(job: Job, activity: str | None) -> Iterator[None]:
    """Shows the progress of `job` during the block, unless `activity`, the bar's label, is None.

    The bar is drawn from a thread of its own, since the caller's may be busy with the user's
    code.
    """
    if activity is None or not _shows_progress():
        yield
        return
    finished = threading.Event()

    def draw() -> None:
        if finished.wait(_PROGRESS_DELAY):
            return
        with _new_bar(activity) as bar:
            while not finished.wait(_POLL_INTERVAL):
                done, total = job.progress()
                bar.n, bar.total = done, max(done, total, 1)
                bar.refresh()

    thread = _start_thread(draw)
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _shows_progress() -> bool:
    """Whether bars are wanted: as LATENTKIT_PROGRESS says, or else in a notebook or terminal."""
    wanted = os.environ.get("LATENTKIT_PROGRESS")
    if wanted:
        return wanted != "0"
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _new_bar(activity: str) -> Any:
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
    return tqdm(desc=activity, total=1, leave=False, bar_format=layout)
