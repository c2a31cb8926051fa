"""Graphs, matrices and per-node values, read from the files that other tools write."""

from sparsecftp.graph.files.reader import read_graph

__all__ = ["read_graph"]
