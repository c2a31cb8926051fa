"""Chains: ways to move between states."""

from sparsecftp.chains.base import Chain
from sparsecftp.chains.kronecker import ProductChain, product
from sparsecftp.chains.matrix import MarkovChain
from sparsecftp.chains.rule import UpdateRule
from sparsecftp.chains.single_site import SiteChain, SweepChain, gibbs, metropolis
from sparsecftp.chains.walks import metropolis_walk, random_walk

__all__ = [
    "Chain",
    "MarkovChain",
    "ProductChain",
    "SiteChain",
    "SweepChain",
    "UpdateRule",
    "gibbs",
    "metropolis",
    "metropolis_walk",
    "product",
    "random_walk",
]
