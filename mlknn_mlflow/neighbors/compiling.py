"""How the search's loops are compiled.

Numba's cache notices edits only to a kernel's own file: after changing a step that a kernel
in another file calls, delete this folder's ``__pycache__``.
"""

import functools
from typing import Any

import numba
import numba.extending

# Nothing here allocates, and reference counting would cost more than most of these loops.
_compiled: Any = functools.partial(
    numba.njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True
)

kernel: Any = functools.partial(_compiled, nogil=True, cache=True)  # called from Python
step: Any = functools.partial(_compiled, no_cpython_wrapper=True)  # called from kernels only
summing_step: Any = step(fastmath={"reassoc"})  # may reorder its sums, so that they vectorise
intrinsic: Any = numba.extending.intrinsic  # written in LLVM, and called from kernels only
