"""The decorators that compile the package's loops with Numba.

Numba's cache only notices edits to the file of the kernel itself. After you change a step that a
kernel in another file calls, delete that kernel's ``__pycache__``.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numba.extending

# No kernel allocates memory, and reference counting would cost more than most of the loops.
_compiled: Any = functools.partial(
    numba.njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True
)

# A step can be called only from a kernel.
step: Any = functools.partial(_compiled, no_cpython_wrapper=True)
# This step may reorder its sums, so that they can be vectorised.
summing_step: Any = step(fastmath={"reassoc"})
# An intrinsic is written in LLVM, and can be called only from a kernel.
intrinsic: Any = numba.extending.intrinsic


def kernel(function: Callable) -> Any:
    """Compile a loop that Python calls. It releases the GIL, and is cached on disk if possible."""
    try:
        return _compiled(function, nogil=True, cache=True)
    except RuntimeError:  # No folder is writable, as in a read-only container.
        return _compiled(function, nogil=True)
