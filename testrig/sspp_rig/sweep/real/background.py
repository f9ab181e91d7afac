"""A thread that lasts as long as a `with` block, and whose failure is the block's."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def in_background(work: Callable[[threading.Event], None]) -> Iterator[Callable[[], None]]:
    """`work` must return soon after its event is set. The block gets a check that it is well."""
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work, done)
        try:
            yield lambda: result.result() if result.done() else None
        finally:
            done.set()
        result.result()
