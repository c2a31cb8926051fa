"""What the results of this package share."""

from dataclasses import fields
from typing import Any

from sparsecftp import checks
from sparsecftp.errors import InputError


class Result:
    """The base of a frozen dataclass of numbers, text and arrays."""

    def as_dict(self: Any) -> dict[str, Any]:
        """The public fields, by name."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name[0] != "_"}


def proper_fraction(value: Any, name: str) -> float:
    """`value` as a float that is above 0 and below 1."""
    if not 0 < checks.real(value, name) < 1:
        raise InputError(f"{name} must be above 0 and below 1, not {value}")
    return float(value)
