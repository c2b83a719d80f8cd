"""Type aliases that the engine's modules share."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
State = dict[str, Array]
type Curve = Callable[[Array], Array]  # maps epoch seconds to values of the first target
