"""Models: probability laws on the configurations of a graph."""

from sparsecftp.models.base import Model
from sparsecftp.models.custom import CustomModel
from sparsecftp.models.random_cluster import RandomCluster
from sparsecftp.models.spins import Coloring, HardCore, Ising, Potts, SpinSystem

__all__ = [
    "Coloring",
    "CustomModel",
    "HardCore",
    "Ising",
    "Model",
    "Potts",
    "RandomCluster",
    "SpinSystem",
]
