"""`sparsecftp mixing`: the gap and the mixing time of a chain of any size."""

import math
from argparse import Namespace
from typing import Any

from sparsecftp.chains import Chain, SiteChain
from sparsecftp.cli.picture import Picture
from sparsecftp.cli.report import Report, amount
from sparsecftp.cli.subject import Subject
from sparsecftp.convergence import MixingTime, estimate_gap, mixing_time
from sparsecftp.convergence.listed import best_slem, has_quick_slem
from sparsecftp.rng import seed_of


def run(options: Namespace) -> Report:
    """Solve where the states can be listed, and simulate where they cannot."""
    subject, picture = Subject(options), Picture(options.plot)
    chain, seed = subject.chains(options.chain)[0], seed_of(options.seed)
    effort = {
        "confidence": options.confidence,
        "rng": seed,
        "max_work": options.max_work,
        "workers": options.workers,
    }
    time = mixing_time(chain, options.eps, **effort)
    gap = _gap(chain, effort)
    picture.draw(lambda plot, axes: _paint(plot, axes, chain, time, seed))
    sweeps = None
    if isinstance(chain, SiteChain) and chain.model.n_free:
        share = chain.updates_per_step / chain.model.n_free
        sweeps = {"lower": time.lower * share, "upper": time.upper * share}
    is_random = min(time.confidence, gap["confidence"]) < 1
    fields = {**time.as_dict(), "gap": gap, "sweeps": sweeps, "seed": seed, "notes": subject.notes}
    bounds = f"from {gap['lower']:.3g} to {gap['upper']:.3g}" * (gap["confidence"] < 1)
    lines = [
        *subject.lines(),
        ("chain", chain),
        ("gap", f"{gap['value']:.{3 if bounds else 6}g} a {chain.unit}, {bounds or 'solved'}"),
        (
            "mixing time",
            f"{_span(time.lower, time.upper)} {chain.unit}s to within {time.eps:g}, {time.method}",
        ),
        ("sweeps", sweeps and chain.unit != "sweep" and _span(**sweeps)),
        ("confidence", is_random and f"{options.confidence:g} for each interval"),
        ("seed", is_random and str(seed)),
        ("picture", options.plot),
    ]
    return Report(fields, lines)


def _gap(chain: Chain, effort: dict[str, Any]) -> dict[str, Any]:
    if not has_quick_slem(chain):
        return estimate_gap(chain, **effort).as_dict()
    found = best_slem(chain, effort["workers"])
    bounds = {"lower": max(found.gap - found.error, 0), "upper": found.gap + found.error}
    return {"value": found.gap, **bounds, "confidence": 1, "method": found.method}


def _paint(plot: Any, axes: Any, chain: Chain, time: MixingTime, seed: int) -> None:
    raise NotImplementedError


def _span(lower: float, upper: float) -> str:
    if lower == math.inf:
        return "infinitely many"
    if upper == math.inf:
        return f"at least {amount(lower)}"
    return amount(lower) if lower == upper else f"{amount(lower)} to {amount(upper)}"
