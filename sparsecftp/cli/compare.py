"""`sparsecftp compare`: two chains with one stationary law, by every ordering."""

from argparse import Namespace

from sparsecftp.chains import Chain
from sparsecftp.chains.files import read_chain
from sparsecftp.cli.picture import Picture
from sparsecftp.cli.report import Report
from sparsecftp.cli.subject import Subject
from sparsecftp.convergence import compare
from sparsecftp.errors import InputError
from sparsecftp.rng import seed_of


def run(options: Namespace) -> Report:
    """Order the two chains."""
    subject, picture, seed = Subject(options), Picture(options.plot), seed_of(options.seed)
    first, second = _pair(subject, options)
    result = compare(
        first,
        second,
        confidence=options.confidence,
        rng=seed,
        max_work=options.max_work,
        workers=options.workers,
    )
    picture.draw(lambda plot, axes: None)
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
