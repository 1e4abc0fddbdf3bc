"""How the kernels that read and count records are compiled."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# `_nrt` is numba's undocumented switch for reference counting, which would otherwise cost more
# than the work in each call that passes an array. Without it a kernel cannot allocate.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

# A structured array. Inside a kernel its elements' fields are attributes, which pyright cannot see.
if TYPE_CHECKING:
    Records = Any
else:
    Records = np.ndarray

Record = Any
"""An element of one. Writing to it writes to the array."""

signed: Callable[[Any], int] = cast(Any, np.int64)
"""Numba keeps a narrow unsigned field unsigned, and mixing that with int64 gives a float."""

unsigned: Callable[[Any], int] = cast(Any, np.uint64)
"""An index that cannot be negative spares each access a check for counting from the end."""


def kernel(function: Function) -> Function:
    """Compiled, cached on disk, and called from Python."""
    return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))


def step(function: Function) -> Function:
    """Compiled, and called from kernels. Python can call it too."""
    return cast(Function, register_jitable(forceinline=False, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A step that most records take."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))
