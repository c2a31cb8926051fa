"""A result that stands in for its array of values."""

from collections.abc import Iterator
from typing import Any

import numpy as np


class ArrayResult:
    """`len`, iteration, indexing and `np.asarray` go to `values`."""

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)
