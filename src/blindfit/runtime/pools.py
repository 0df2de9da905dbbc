"""The places where tasks can run, each an `Executor` bound to one function."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

Task = Callable[[Any], Any]

# Shots differ a hundredfold in length, and a long one must not leave the other workers idle.
TASKS_PER_WORKER = 4


class Pool:
    """Runs each task at once, in this thread. `depth` tasks may be submitted ahead."""

    def __init__(self, task: Task) -> None:
        self.task = task

    @property
    def depth(self) -> int:
        return 1

    def submit(self, item: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(self.task(item))
        return future

    def restart(self) -> None:
        """Replace workers that have died."""

    def close(self) -> None:
        """Drop whatever has not been collected."""


def local_pool(task: Task, jobs: int) -> Pool:
    """Forked workers start at once with everything imported, and share no interpreter lock.

    Forking is safe only on Linux, from a program with no other thread that might hold a lock.
    Elsewhere threads do nearly as well, because the kernels release the interpreter lock.
    """
    if jobs == 1:
        return Pool(task)
    from multiprocessing import current_process

    can_fork = sys.platform == "linux" and not current_process().daemon
    return (_Forks if can_fork and threading.active_count() == 1 else _Threads)(task, jobs)


def cluster_pool(task: Task, address: str) -> Pool:
    from blindfit.runtime.cluster import ClusterPool

    return ClusterPool(task, address)


class _Threads(Pool):
    def __init__(self, task: Task, jobs: int) -> None:
        from concurrent.futures import ThreadPoolExecutor

        super().__init__(task)
        self.jobs, self.executor = jobs, ThreadPoolExecutor(jobs)

    @property
    def depth(self) -> int:
        return TASKS_PER_WORKER * self.jobs

    def submit(self, item: Any) -> Future[Any]:
        return self.executor.submit(self.task, item)

    def close(self) -> None:
        self.executor.shutdown(cancel_futures=True)


class _Forks(Pool):
    def __init__(self, task: Task, jobs: int) -> None:
        super().__init__(task)
        self.jobs = jobs
        self._start()

    def _start(self) -> None:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        self.executor = ProcessPoolExecutor(self.jobs, get_context("fork"), _adopt, (self.task,))

    @property
    def depth(self) -> int:
        return TASKS_PER_WORKER * self.jobs

    def submit(self, item: Any) -> Future[Any]:
        with warnings.catch_warnings():
            # The threads that Python warns of are BLAS's and Arrow's, which expect forks.
            warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
            return self.executor.submit(_run_adopted, item)

    def restart(self) -> None:
        self.close()
        self._start()

    def close(self) -> None:
        self.executor.shutdown(cancel_futures=True)


_adopted: list[Task] = []


def _adopt(task: Task) -> None:
    """Set up a forked worker, which inherits the task and so never copies a model."""
    _adopted[:] = [task]
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _run_adopted(item: Any) -> Any:
    return _adopted[0](item)


def _die_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)
