"""Names for the arrays that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
# NumPy's and OpenCV's stubs lose the precision at almost every operation, so this one only documents.
type FloatArray = NDArray[Any]
type BoolArray = NDArray[np.bool_]
