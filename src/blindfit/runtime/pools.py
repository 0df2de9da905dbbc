"""The places where tasks can run, each an `Executor` bound to one function."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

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


class _Forks(_Threads):
    """Each thread hands its task to a forked worker, over a pipe that no other worker shares.

    `ProcessPoolExecutor` has one pipe for all results, and hangs if a worker dies while writing.
    """

    def __init__(self, task: Task, jobs: int) -> None:
        self.work, self.jobs = task, jobs
        self._start()

    def _start(self) -> None:
        from multiprocessing import get_context

        context = get_context("fork")
        self.idle: SimpleQueue[Connection] = SimpleQueue()
        self.workers = {}
        for _ in range(self.jobs):
            ours, theirs = context.Pipe()
            self.workers[ours] = context.Process(
                target=_serve, args=(self.work, theirs), daemon=True
            )
            with theirs, warnings.catch_warnings():
                # The threads that Python warns of are BLAS's and Arrow's, which expect forks.
                warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
                self.workers[ours].start()
            self.idle.put(ours)
        super().__init__(self._delegate, self.jobs)

    def _delegate(self, item: Any) -> Any:
        pipe = self.idle.get()
        try:
            pipe.send(item)
            result = pipe.recv()
        except (EOFError, OSError):
            raise BrokenExecutor from None
        finally:
            self.idle.put(pipe)
        if isinstance(result, _Unsendable):
            raise result
        return result

    def restart(self) -> None:
        self.close()
        self._start()

    def close(self) -> None:
        self.executor.shutdown(wait=False, cancel_futures=True)
        for worker in self.workers.values():
            worker.kill()
        self.executor.shutdown()
        for pipe, worker in self.workers.items():
            worker.join()
            pipe.close()


class _Unsendable(TypeError):
    """A task's result could not be pickled."""


def _serve(task: Task, pipe: "Connection") -> None:
    """A forked worker's life. It inherits the task, so a model is never copied."""
    from multiprocessing import current_process

    current_process().daemon = False  # A user's model may start processes of its own.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            result = task(pipe.recv())
            sys.stdout.flush()
            try:
                pipe.send(result)
            except Exception as error:
                pipe.send(_Unsendable(str(error)))
            del result


def _die_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)
