"""Array types and physical constants."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

MU0 = 4e-7 * np.pi
ELECTRON_CHARGE = 1.602176634e-19
