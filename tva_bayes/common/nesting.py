"""The arrays within nested named tuples and dictionaries."""

from collections.abc import Callable
from typing import Any

import numpy as np


def each_array[T](nest: T, change: Callable[[Any, str], Any], path: str = "") -> T:
    """The same nest with each array changed. `change` also gets its path, such as `luck.cell`."""
    found: Any = nest
    if isinstance(nest, np.ndarray):
        found = change(nest, path.removeprefix("."))
    elif isinstance(nest, dict):
        found = {key: each_array(part, change, f"{path}.{key}") for key, part in nest.items()}
    elif isinstance(nest, tuple) and hasattr(nest, "_asdict"):
        found = type(nest)(**each_array(nest._asdict(), change, path))
    return found  # type: ignore[no-any-return]


def arrays_in(nest: object) -> dict[str, Any]:
    """By their paths."""
    found: dict[str, Any] = {}
    each_array(nest, lambda array, path: found.setdefault(path, array))
    return found
