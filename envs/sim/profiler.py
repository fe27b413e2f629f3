"""Switches MuJoCo's profiler off while we step.

The Python bindings keep it on, with no switch, and reading the clock takes a sixth of a step on
models this small. So its C callback is unset for as long as any thread is stepping.
"""

import ctypes
import threading
from pathlib import Path

import mujoco

_LIBRARY_NAMES = ("libmujoco.so*", "libmujoco*.dylib", "mujoco.dll")


def _find_clock() -> ctypes.c_void_p:
    """The callback, or a stand-in if a later MuJoCo keeps it elsewhere: that only costs speed."""
    folder = Path(mujoco.__file__).parent
    libraries = (path for name in _LIBRARY_NAMES for path in folder.glob(name))
    try:
        return ctypes.c_void_p.in_dll(ctypes.CDLL(str(next(libraries))), "mjcb_time")
    except OSError, StopIteration, ValueError:
        return ctypes.c_void_p()


class _ProfilerPause:
    def __init__(self) -> None:
        self.clock = _find_clock()
        self._lock = threading.Lock()
        self._threads = 0
        self._callback: int | None = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._threads:
                self._callback = self.clock.value
                self.clock.value = None
            self._threads += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._threads -= 1
            if not self._threads:
                self.clock.value = self._callback


profiler_off = _ProfilerPause()
