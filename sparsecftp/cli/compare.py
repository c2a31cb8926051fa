"""`sparsecftp compare`: two chains with one stationary law, by every ordering."""

from argparse import Namespace
from typing import Any

from sparsecftp.chains import Chain
from sparsecftp.chains.files import read_chain
from sparsecftp.cli.picture import Picture
from sparsecftp.cli.report import Report
from sparsecftp.cli.subject import Subject, effort_of
from sparsecftp.cli.survival import paint_survival
from sparsecftp.convergence import compare
from sparsecftp.errors import InputError


def run(options: Namespace) -> Report:
    """Order the two chains."""
    subject, picture, effort = Subject(options), Picture(options.plot), effort_of(options)
    pair, seed = _pair(subject, options), effort["rng"]
    result = compare(*pair, **effort)

    def paint(plot: Any, axes: Any) -> None:
        for chain, figures in zip(pair, (result.first, result.second), strict=True):
            # The figures are for a site update, and the curve is in the chain's own steps.
            gap = figures.gap if chain.unit == result.unit else None
            if figures.rule is not None:
                paint_survival(plot, axes, chain, gap, effort, label=figures.chain)

    picture.draw(paint)
    lines = [
        *subject.lines(),
        ("first", result.first),
        ("second", result.second),
        ("unit", result.unit),
        ("seed", result.confidence < 1 and f"{seed}, with confidence {result.confidence:g}"),
        ("verdict", result.summary),
        ("picture", options.plot),
    ]
    return Report({**result.as_dict(), "seed": seed, "notes": subject.notes}, lines)


def _pair(subject: Subject, options: Namespace) -> list[Chain]:
    if (subject.kind == "matrix") != bool(options.against) or (options.against and options.chains):
        raise InputError("compare a matrix --against another file, and anything else by --chains")
    if options.against:
        return [*subject.chains(None), read_chain(options.against)]
    return subject.chains(
        *options.chains or (None, "metropolis" if subject.is_model else "lazy-walk")
    )
