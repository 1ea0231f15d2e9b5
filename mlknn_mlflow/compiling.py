"""How the package's loops are compiled.

Numba's cache notices edits only to a kernel's own file: after changing a step that a kernel
in another file calls, delete the kernel's ``__pycache__``.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numba.extending

# Nothing here allocates, and reference counting would cost more than most of these loops.
_compiled: Any = functools.partial(
    numba.njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True
)

step: Any = functools.partial(_compiled, no_cpython_wrapper=True)  # called from kernels only
summing_step: Any = step(fastmath={"reassoc"})  # may reorder its sums, so that they vectorise
intrinsic: Any = numba.extending.intrinsic  # written in LLVM, and called from kernels only


def kernel(function: Callable) -> Any:
    """Compile a loop that Python calls. It releases the GIL, and is cached on disk if possible."""
    try:
        return _compiled(function, nogil=True, cache=True)
    except RuntimeError:  # no folder is writable, as in a read-only container
        return _compiled(function, nogil=True)
