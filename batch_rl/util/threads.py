"""Work on other threads."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from batch_rl.util import console

_Item = TypeVar("_Item")
_ITEMS_AHEAD = 3
_SECONDS_BETWEEN_POLLS = 0.1
_SECONDS_FOR_LAST_ITEM = 2.0  # A stalled download must not hold Ctrl-C up.


def start(work: Callable[[], _Item]) -> Future[_Item]:
    """On a daemon thread, so that an exit never waits for it."""
    future: Future[_Item] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def watch(
    future: Future[Any],
    poll: Callable[[], None],
    *,
    label: str,
    total: int,
    unit: str,
    done: Callable[[], int],
) -> None:
    """Shows the work's progress and calls `poll`, until the work has ended."""
    shown = done()
    with console.progress(label, total, unit, shown) as advance:
        while wait([future], _SECONDS_BETWEEN_POLLS).not_done:
            poll()
            now_done = done()
            advance(now_done - shown)
            shown = now_done


@contextlib.contextmanager
def read_ahead(items: Iterator[_Item]) -> Iterator[Iterator[_Item]]:
    """Makes the items on another thread while this one uses them. No item may be None."""
    ready: queue.Queue[_Item | None] = queue.Queue(_ITEMS_AHEAD)
    is_abandoned = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put(item)
                if is_abandoned.is_set():
                    return
        finally:
            ready.put(None)

    def consume() -> Iterator[_Item]:
        while (item := ready.get()) is not None:
            yield item
        producer.result()  # Raises what it raised.

    producer = start(produce)
    try:
        yield consume()
    finally:
        is_abandoned.set()
        while not ready.empty():  # Frees a producer that waits for room.
            ready.get()
        # Python can abort if it exits while that thread is in compiled code.
        wait([producer], _SECONDS_FOR_LAST_ITEM)


def without_interruption(work: Callable[[], None]) -> None:
    """Ctrl-C takes effect once `work` is done: Python raises it only in the main thread."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(work).result()
