"""Threads. Our kernels release the GIL, so threads share one copy of a model and run at full speed."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def count_threads(n_jobs: int | str) -> int:
    """Resolve 'auto', 0 and -1 to the cores that this process may use: a scheduler or a container may limit them."""
    if not isinstance(n_jobs, str) and n_jobs > 0:
        return int(n_jobs)
    from joblib import cpu_count

    return cpu_count()


def thread_map(
    work: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | str, cancel: Callable[[], None] | None = None
) -> Iterator[Result]:
    """Like `map`, in order and lazily: only a few tasks are taken ahead of the results.

    Ctrl-C waits for the running tasks. If one can take over a second, give `cancel`, which makes them return at once.
    """
    n_threads = count_threads(n_jobs)
    if n_threads == 1 and cancel is None:  # Python handles Ctrl-C on the main thread, and never inside a kernel.
        yield from map(work, tasks)
        return
    pool = ThreadPoolExecutor(n_threads)
    running: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            running.append(pool.submit(work, task))
            if len(running) > 2 * n_threads:  # Each thread has a task waiting, and memory stays bounded.
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        if cancel:
            cancel()
        pool.shutdown(cancel_futures=True)
