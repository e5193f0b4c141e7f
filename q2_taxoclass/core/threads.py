"""Threads. Our kernels release the GIL, so threads share one copy of a model and run at full speed."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def count_threads(n_jobs: int | str) -> int:
    """Resolve 'auto', 0 and -1 to the cores that this process may use, which on a cluster are not all the node's."""
    if not isinstance(n_jobs, str) and n_jobs > 0:
        return int(n_jobs)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map(work: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | str) -> Iterator[Result]:
    """Like `map`, in order and lazily: only a few tasks are taken ahead of the results."""
    n_threads = count_threads(n_jobs)
    if n_threads == 1:
        yield from map(work, tasks)
        return
    pool = ThreadPoolExecutor(n_threads)
    running: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            running.append(pool.submit(work, task))
            if len(running) > 2 * n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
