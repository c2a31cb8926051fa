"""`read_chain`: a transition matrix from a file."""

from sparsecftp.chains.matrix import MarkovChain
from sparsecftp.graph.files import read_square
from sparsecftp.graph.files.source import PathLike, reading


def read_chain(path: PathLike) -> MarkovChain:
    """Read a transition matrix, whose rows sum to 1, from a file.

    The file is a dense table with or without labels, Matrix Market, .npy or .npz, and may be
    compressed. Labels become the `states`; without them the states are 0, 1, …

    Examples
    --------
    >>> list(read_chain("graphs/weather.csv").states)
    ['sun', 'cloud', 'rain']
    """
    with reading(path) as content:
        states, matrix = read_square(content)
        return MarkovChain(matrix, states=states)
