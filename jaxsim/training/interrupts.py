"""Holds back Ctrl-C until there is a good moment to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def held_interrupt(wanted: bool) -> Iterator[threading.Event]:
    """A first Ctrl-C or SIGTERM only sets the event. A second acts as usual."""
    heard = threading.Event()
    can = wanted and threading.current_thread() is threading.main_thread()
    usual = {x: signal.getsignal(x) for x in (signal.SIGINT, signal.SIGTERM) if can}
    usual = {x: handler for x, handler in usual.items() if handler not in (None, signal.SIG_IGN)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def hear(*_: Any) -> None:
        heard.set()
        restore()

    for number in usual:
        signal.signal(number, hear)
    try:
        yield heard
    finally:
        restore()
