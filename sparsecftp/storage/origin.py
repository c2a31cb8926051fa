"""Where draws came from, and that record as JSON."""

import hashlib
import json
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from sparsecftp.chains import Chain, MarkovChain
from sparsecftp.errors import InputError
from sparsecftp.models import Model, RandomCluster

FORMAT = "sparsecftp samples"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Origin:
    """Everything about some draws but their values and horizons. `Samples` describes each field."""

    nodes: Sequence[Hashable] | None = None
    model: str | None = None
    parameters: Mapping[str, Any] | None = None
    method: str | None = None
    seed: int | None = None
    first: int = 0
    observed: bool = False

    @classmethod
    def of(
        cls, source: Model | Chain, method: str, seed: int, first: int, observed: bool
    ) -> "Origin":
        """The origin of draws of `source`."""
        nodes, parameters = None, {}
        if isinstance(source, Model):
            nodes = source.nodes
            parameters = {**source.parameters, "values": source.values, "fixed": source.fixed}
        return cls(nodes, type(source).__name__, parameters, method, seed, first, observed)

    @property
    def origin_fields(self) -> dict[str, Any]:
        """The fields of this class by name, without those of a subclass."""
        return {field.name: getattr(self, field.name) for field in fields(Origin)}

    def to_json(self, **extra: Any) -> str:
        """The record as text, with the format's name and version."""
        record = {"format": FORMAT, "version": FORMAT_VERSION, **extra, **self.origin_fields}
        if self.nodes is not None:
            record["nodes"] = list(self.nodes)
        if self.parameters and "fixed" in self.parameters:  # JSON keys can only be text
            record["parameters"] = {**self.parameters, "fixed": [*self.parameters["fixed"].items()]}
        return json.dumps(record, default=plain)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Origin":
        """The origin in a record that `read_record` gave."""
        known = {field.name: record[field.name] for field in fields(Origin)}
        if known["nodes"] is not None:
            known["nodes"] = list(map(as_label, known["nodes"]))
        if "fixed" in (parameters := known["parameters"] or {}):
            parameters["fixed"] = {as_label(node): value for node, value in parameters["fixed"]}
        return cls(**known)


def read_record(text: str | bytes) -> dict[str, Any]:
    """What `to_json` wrote. A record of a later release is refused."""
    record = json.loads(text)
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ValueError("its record is not that of saved draws")
    if record["version"] > FORMAT_VERSION:
        raise InputError(
            f"the draws are in format version {record['version']}, but this release reads up to "
            f"{FORMAT_VERSION}; upgrade sparsecftp"
        )
    return record


def plain(value: Any) -> Any:
    """A value that JSON lacks, as one that it has. An unusual label becomes its text."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def as_label(value: Any) -> Hashable:
    """A label from JSON, which has turned its tuples into lists."""
    return tuple(map(as_label, value)) if isinstance(value, list) else value


def fingerprint(source: Model | Chain) -> str:
    """A hash of the law of `source`, as far as that is data and not the user's code."""
    arrays: tuple[np.ndarray, ...] = ()
    if isinstance(source, RandomCluster):
        arrays = source.tails, source.heads, source.p
    elif isinstance(source, Model) and source.pairwise is not None:
        arrays = source.pairwise.arrays
    elif isinstance(source, MarkovChain):
        arrays = source.matrix.indptr, source.matrix.indices, source.matrix.data
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
