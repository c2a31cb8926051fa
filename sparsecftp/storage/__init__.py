"""Draws as a result, in files, and on their way there."""

from sparsecftp.storage.origin import Origin, fingerprint
from sparsecftp.storage.samples import Samples, load_samples
from sparsecftp.storage.sinks import InMemory, OnDisk, pending_seed

__all__ = [
    "InMemory",
    "OnDisk",
    "Origin",
    "Samples",
    "fingerprint",
    "load_samples",
    "pending_seed",
]
