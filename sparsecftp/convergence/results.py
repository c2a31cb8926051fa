"""What the results of this package share."""

from dataclasses import fields
from typing import Any


class Result:
    """The base of a frozen dataclass of numbers, text and arrays."""

    def as_dict(self: Any) -> dict[str, Any]:
        """The public fields, by name."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name[0] != "_"}
