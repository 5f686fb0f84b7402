"""Array type aliases. Importing this module does not import Numba."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
type RecordArray = NDArray[np.void]
"""A structured array; kernels keep their mutable scalars in one record."""
