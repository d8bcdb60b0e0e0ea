"""Runs a study's Python code on the thread that started the study, one call at a time.

Little of that code is written for threads, and only the main thread gets Ctrl-C. The library's
threads therefore hand their calls over, and none of them is inside the user's code when a run ends.
"""

import queue
import threading
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

CaughtWarnings = list[warnings.WarningMessage]

# The seconds between checks of whether the run has ended.
_POLL_INTERVAL = 0.05

# The modules that call the user's code and check its answers.
_ADAPTER_FILES = ("_parts.py", "_estimates.py")


class Dispatcher:
    """A queue of calls, which the thread that created it makes on behalf of other threads."""

    def __init__(self) -> None:
        self._owner = threading.current_thread()
        self._thread_pools = ThreadpoolController()
        self._calls: queue.SimpleQueue[tuple[Callable[[CaughtWarnings], Any], Future[Any]] | None]
        self._calls = queue.SimpleQueue()
        self._closed = threading.Event()

    def __reduce__(self) -> tuple[type["Dispatcher"], tuple[()]]:
        """A copy in another process is a new dispatcher, owned by the thread that loads it."""
        return Dispatcher, ()

    def call(self, work: Callable[[CaughtWarnings], T]) -> T:
        """Runs `work` on the owning thread, and waits for its result. Any thread may call this.

        `work` is given the list that collects its warnings.
        """
        if threading.current_thread() is self._owner:
            return self._run_isolated(work)
        result: Future[T] = Future()
        self._calls.put((work, result))
        while not wait([result], _POLL_INTERVAL).done:
            if self._closed.is_set():
                raise RuntimeError("the run was interrupted")
        return result.result()

    def serve(self, run: Future[Any]) -> None:
        """Makes the other threads' calls until `run` is done, or the dispatcher is closed."""
        run.add_done_callback(lambda _: self._calls.put(None))
        while not (run.done() or self._closed.is_set()):
            try:
                # Without a timeout, Windows would not deliver Ctrl-C.
                call = self._calls.get(timeout=_POLL_INTERVAL)
            except queue.Empty:
                continue
            if call is not None:
                work, result = call
                try:
                    result.set_result(self._run_isolated(work))
                except Exception as error:
                    result.set_exception(error)

    def close(self) -> None:
        """Fails the calls that are waiting, and any later ones."""
        self._closed.set()

    def is_closed(self) -> bool:
        return self._closed.is_set()

    def _run_isolated(self, work: Callable[[CaughtWarnings], T]) -> T:
        """Runs `work` with its warnings recorded, and turns its exception into a RuntimeError."""
        # BLAS on one thread gives the same rows on any machine's number of cores.
        with self._thread_pools.limit(limits=1), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                return work(caught)
            except (MemoryError, KeyboardInterrupt):
                raise
            except BaseException as error:
                raise RuntimeError(_format_with_traceback(error)) from None


def _format_with_traceback(error: BaseException) -> str:
    """The error's message, followed by the frames of its traceback that are the user's own."""
    frames = traceback.extract_tb(error.__traceback__)
    adapters = [__file__, *(str(Path(__file__).with_name(name)) for name in _ADAPTER_FILES)]
    lines = traceback.format_list([frame for frame in frames if frame.filename not in adapters])
    head = "".join(traceback.format_exception_only(error)).strip()
    if not lines:
        return head
    return "".join([f"{head}\nTraceback (most recent call last):\n", *lines]).strip()
