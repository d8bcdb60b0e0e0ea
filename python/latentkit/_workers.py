"""Runs the replicates of a study that has Python code in worker processes.

Each worker holds a copy of the study, and runs whole replicates, so no data is sent. A copy is
used only while it can be shown to behave as the original does:

- it must repeat the values of the run's first replicate, which is the *control*;
- after every replicate its code must read the same values as the original, so that a function's
  side effect, such as appending to a list, is never lost in a worker.

Otherwise the replicates run in the calling process, one call at a time.
"""

import json
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import cloudpickle
import joblib
import numpy as np
import sklearn
from joblib.externals.loky import ProcessPoolExecutor

from . import _native
from ._fingerprint import Fingerprint
from ._parts import Parts

T = TypeVar("T")

# A worker takes about this many seconds to start, so a run that is over by then starts none.
START_DELAY = 1.0
# The seconds that it takes to pass a task to a worker, and its answer back.
_SECONDS_PER_TASK = 0.0005
# A worker that has lost its parent ends after this many idle seconds.
_IDLE_SECONDS = 60
# The seconds between checks of whether the run has ended.
_POLL_INTERVAL = 0.02


@dataclass
class _Copy:
    """What a worker needs to rebuild the study, with the settings that change Python's results."""

    source: tuple[str, str]
    parts: Parts
    request: Any
    fingerprints: list[Fingerprint]
    sklearn_config: dict[str, Any]
    numpy_errors: dict[str, Any]


class Workers:
    """The pool of one run. The library's threads call `run` and `ran_locally`."""

    def __init__(self, source: tuple[str, str], parts: Parts, request: Any, count: int) -> None:
        self._copy = _Copy(source, parts, request, [], sklearn.get_config(), dict(np.geterr()))
        self._count = count
        self._closed = threading.Event()
        self._starter = threading.Timer(START_DELAY, self._start)
        self._pool: Any = None
        self._is_decided = threading.Event()
        self._is_usable = False
        # Until then one replicate runs at a time, since the others would only queue behind it.
        self._local_turn = threading.Lock()
        self._local_task: str | None = None
        self._finished_locally = 0
        self._control_task: str | None = None
        self._control_answer: Future[str | None] = Future()
        self._control_repeat: Future[str | None] = Future()

    def run(self, task: str) -> str | None:
        """A worker's answer to `task`, or None if the caller is to run it."""
        while not (self._is_decided.is_set() or self._has_ended()):
            if self._local_turn.acquire(timeout=_POLL_INTERVAL):
                self._local_task = task
                if self._control_task is None:
                    self._control_task = task
                    self._starter.start()
                return None
        if not self._is_usable:
            return None
        answer: str | None = self._result(self._pool.submit(_answer, task))
        if answer is None or not self._control_was_repeated():
            self._is_usable = False
            return None
        return answer

    def ran_locally(self, task: str, answer: str | None) -> None:
        """Takes the answer to a task that `run` left to its caller."""
        if task != self._local_task:
            return
        self._local_task = None
        self._finished_locally += 1
        if not self._control_answer.done():
            self._control_answer.set_result(answer)
        self._local_turn.release()

    def close(self) -> None:
        """Ends the workers at once, even within a replicate."""
        self._closed.set()
        self._starter.cancel()
        if self._starter.is_alive():
            self._starter.join()
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)

    def _start(self) -> None:
        """Starts the workers if they would save time, and waits until one has its copy."""
        # The user's code may hold anything, and what cannot be copied stays in this process.
        with suppress(Exception):
            started = time.monotonic()
            self._copy.fingerprints = self._copy.parts.present_fingerprints()
            overhead = time.monotonic() - started + _SECONDS_PER_TASK
            is_hashable = not any(found.unhashable for found in self._copy.fingerprints)
            if is_hashable and overhead * self._finished_locally < START_DELAY / 2:
                self._pool = ProcessPoolExecutor(
                    self._count,
                    timeout=_IDLE_SECONDS,
                    initializer=_load_copy,
                    initargs=(cloudpickle.dumps(self._copy),),
                )
                is_ready = self._pool.submit(_is_faithful)
                self._control_repeat = self._pool.submit(_answer, self._control_task)
                self._is_usable = bool(self._result(is_ready))
        self._is_decided.set()

    def _control_was_repeated(self) -> bool:
        """Whether a worker gave the first replicate the values that it has in this process."""
        here = self._result(self._control_answer)
        there = self._result(self._control_repeat)
        return here is not None and there is not None and _numbers(here) == _numbers(there)

    def _result(self, future: Future[T]) -> T | None:
        """Waits for `future`. The result is None if it fails, or if the run ends first."""
        while not wait([future], _POLL_INTERVAL).done:
            if self._has_ended():
                return None
        return None if future.exception() else future.result()

    def _has_ended(self) -> bool:
        return self._closed.is_set() or self._copy.parts.dispatcher.is_closed()


@contextmanager
def workers_for(
    source: tuple[str, str], parts: Parts, request: Any, threads: int
) -> Iterator[Workers | None]:
    """The workers for a run on this many `threads`, where 0 is all cores, if it has a use for any.

    A study with outside programs gets none, since a worker would start them for every replicate.
    """
    count = threads or int(joblib.cpu_count())
    if count == 1 or not parts.adapters() or request.allow_commands:
        yield None
        return
    workers = Workers(source, parts, request, count)
    try:
        yield workers
    finally:
        workers.close()


def _numbers(answer: str) -> list[Any]:
    """The scores and estimates in an answer, which unlike its times are reproducible."""
    return [(fit["values"], fit["estimates"]) for fit in json.loads(answer)]


# In a worker, its copy of the study and the server made from it.
_loaded: tuple[_Copy, _native.UnitServer] | None = None


def _load_copy(pickled: bytes) -> None:
    """Sets a worker up. One that cannot rebuild the study answers nothing."""
    global _loaded
    # Ctrl-C is for the parent. Here the user's code might swallow it and return half a fit.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(Exception):
        copy = cloudpickle.loads(pickled)
        sklearn.set_config(**copy.sklearn_config)
        np.seterr(**copy.numpy_errors)
        _loaded = (copy, _native.UnitServer(copy.source, copy.parts, copy.request))


def _is_faithful() -> bool:
    """Whether this worker's code reads the same values as the parent's."""
    if _loaded is None:
        return False
    copy, _ = _loaded
    return copy.parts.present_fingerprints() == copy.fingerprints


def _answer(task: str) -> str | None:
    """Runs one replicate in a worker."""
    if _loaded is None:
        return None
    _, server = _loaded
    answer = server.answer(task)
    return answer if _is_faithful() else None
