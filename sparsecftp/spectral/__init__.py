"""Spectra of chains: the SLEM with a bound on its error, and more eigenvalues."""

from sparsecftp.spectral.eigenvalues import eigenvalues
from sparsecftp.spectral.slem import Slem, slem

__all__ = ["Slem", "eigenvalues", "slem"]
