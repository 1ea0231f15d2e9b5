import os

import numpy as np
import pytest

from mlknn_mlflow.compiling import kernel, step


@step
def _cell(values, position):
    return values[position]


@kernel
def _read(values, position):
    return _cell(values, position)


@pytest.mark.skipif(not os.environ.get("NUMBA_BOUNDSCHECK"), reason="needs NUMBA_BOUNDSCHECK=1")
def test_bounds_checking_reaches_the_steps_of_a_kernel():
    values = np.arange(4.0)[:2]
    assert _read(values, 1) == 1
    with pytest.raises(IndexError):
        _read(values, 2)
