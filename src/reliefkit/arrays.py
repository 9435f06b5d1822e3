"""Names for the arrays that pass between modules."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# NumPy's and OpenCV's stubs lose the precision at almost every operation, so this one only documents.
FloatArray: TypeAlias = NDArray[Any]
BoolArray: TypeAlias = NDArray[np.bool_]
