"""The decorator for compiled kernels."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_stamps: dict[str, int] = {}


def kernel(function: Function) -> Function:
    """Compile with IEEE arithmetic: cached on disk, the GIL released, x/0 giving inf."""
    return _compile(function, fastmath=False)


def fast_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered so that loops vectorise. NaN still works."""
    return _compile(function, fastmath={"reassoc", "contract", "arcp", "nsz"})


def _compile(function: Function, fastmath: bool | set[str]) -> Function:
    # Numba notices edits only in a kernel's own file. A stamp in the cache entry's name makes
    # it notice edits to the kernels that it imports too.
    function.__qualname__ += f"_{_stamp(function):08x}"
    options = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    # Inlining leaves no shared copies of a kernel, whose rounding would depend on which was
    # loaded first.
    options["forceinline"] = bool(fastmath)
    return cast(Function, numba.njit(fastmath=fastmath, **options)(function))


def _stamp(function: Callable[..., Any]) -> int:
    if function.__module__ not in _stamps:
        homes = {getattr(value, "__module__", "") for value in function.__globals__.values()}
        imported = sorted(_stamps[home] for home in homes if home in _stamps)
        source = Path(function.__code__.co_filename).read_bytes()
        _stamps[function.__module__] = zlib.crc32(source + repr(imported).encode())
    return _stamps[function.__module__]
