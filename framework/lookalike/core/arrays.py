"""Short names for the array types that recur."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Table = NDArray[np.void]
Words = NDArray[np.uint32]
Arrays = dict[str, NDArray[Any]]

Shape = tuple[int, int]
"""Rows and columns of cells."""
