"""Ctrl-C and SIGTERM during a run or a recording."""

import _thread
import signal
import threading
from typing import Any, Self

GRACE = 1.5  # seconds for a round of learning to end in, so that its state can be saved


class Stopped(SystemExit):
    """Ends the program with the status that a shell gives to this signal."""

    def __init__(self, number: int):
        super().__init__(128 + number)


class StopSignals:
    """Within this context, either signal raises `Stopped`, once.

    Attributes:
        may_wait: while this is set, a signal waits up to `GRACE` for `check` to be called.
    """

    def __init__(self) -> None:
        self.may_wait = False
        self._waiting: int | None = None
        self._timer: threading.Timer | None = None
        self._has_stopped = False
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def ignore(self) -> None:
        """From here on, nothing may be broken off."""
        self._has_stopped = True

    def check(self) -> None:
        if self._waiting is not None:
            self._stop(self._waiting)

    def _handle(self, number: int, _: object) -> None:
        if not self.may_wait:
            self._stop(number)
        elif self._waiting is None:
            self._waiting = number
            self._timer = threading.Timer(GRACE, self._give_up_waiting, [number])
            self._timer.start()

    def _give_up_waiting(self, number: int) -> None:
        self.may_wait = False
        _thread.interrupt_main(signal.Signals(number))

    def _stop(self, number: int) -> None:
        if not self._has_stopped:  # a second signal must not break off the checkpoint
            self._has_stopped = True
            raise Stopped(number)
