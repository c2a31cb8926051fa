"""Every size limit, and the check that refuses a request before it allocates."""

import math

from sparsecftp.errors import TooLargeError

# Graphs. Kernels index nodes and stored entries with int32.
MAX_NODES = 200_000_000
MAX_EDGES = 1_000_000_000

# Models.
MAX_VALUES = 4096
MAX_ENUMERATED = 2**26
MAX_ENUMERATED_SPINS = 34

# Sampling.
MAX_RESULT_BYTES = 2**36
MAX_DRAW_INDEX = 2**62


def require(amount: float, limit: float, what: str, advice: str) -> None:
    """Raise `TooLargeError` if `amount` of `what` is past `limit`; `advice` is the way out."""
    if amount > limit:
        raise TooLargeError(
            f"{readable(amount)} {what} is past the limit of {readable(limit)}; {advice}"
        )


def require_graph(n_nodes: int, n_edges: int = 0) -> None:
    """Refuse a graph that is too large to hold."""
    require(n_nodes, MAX_NODES, "nodes", "check the size, or use a smaller graph")
    require(n_edges, MAX_EDGES, "edges", "check the size, or use a smaller graph")


def readable(amount: float) -> str:
    """A count for a message. It may have too many digits to print or to convert to float."""
    if amount < 10**15 or amount == math.inf:
        return f"{amount:,.0f}"
    return f"about 10^{math.log10(amount):.0f}"
