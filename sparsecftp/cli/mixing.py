"""`sparsecftp mixing`: the gap and the mixing time of a chain of any size."""

import math
from argparse import Namespace
from typing import Any

from sparsecftp.chains import Chain, SiteChain
from sparsecftp.cli.picture import Picture
from sparsecftp.cli.report import Report, amount
from sparsecftp.cli.subject import Subject, effort_of
from sparsecftp.cli.survival import paint_survival
from sparsecftp.convergence import GapEstimate, MixingTime, distance, estimate_gap, mixing_time
from sparsecftp.convergence.listed import best_slem, has_quick_slem
from sparsecftp.spectral import Slem

_MOST_PLOTTED_STEPS = 2000


def run(options: Namespace) -> Report:
    """Solve where the states can be listed, and simulate where they cannot."""
    subject, picture = Subject(options), Picture(options.plot)
    chain, effort = subject.chains(options.chain)[0], effort_of(options)
    time = mixing_time(chain, options.eps, **effort)
    is_listed = has_quick_slem(chain)
    found = best_slem(chain, options.workers) if is_listed else estimate_gap(chain, **effort)
    gap = _as_interval(found)
    picture.draw(lambda plot, axes: _paint(plot, axes, chain, time, found, effort))
    sweeps = None
    if isinstance(chain, SiteChain) and chain.model.n_free:
        share = chain.updates_per_step / chain.model.n_free
        sweeps = {"lower": time.lower * share, "upper": time.upper * share}
    is_random = min(time.confidence, gap["confidence"]) < 1
    fields = {
        **time.as_dict(),
        "gap": gap,
        "sweeps": sweeps,
        "seed": effort["rng"],
        "notes": subject.notes,
    }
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
        ("seed", is_random and str(effort["rng"])),
        ("picture", options.plot),
    ]
    return Report(fields, lines)


def _as_interval(found: Slem | GapEstimate) -> dict[str, Any]:
    if isinstance(found, GapEstimate):
        return found.as_dict()
    bounds = {"lower": max(found.gap - found.error, 0), "upper": found.gap + found.error}
    return {"value": found.gap, **bounds, "confidence": 1, "method": found.method}


def _paint(plot: Any, axes: Any, chain: Chain, time: MixingTime, gap: Any, effort: Any) -> None:
    if time.method == "exact" and 0 < time.upper <= _MOST_PLOTTED_STEPS:
        plot.distance(distance(chain, 3 * int(time.upper)), ax=axes, d_bar=chain.n_states <= 300)
    elif not paint_survival(plot, axes, chain, gap, effort):
        axes.text(0.5, 0.5, "no coupling of this chain coalesces", ha="center")
    axes.set_title(repr(chain), fontsize="medium")


def _span(lower: float, upper: float) -> str:
    if lower == math.inf:
        return "infinitely many"
    if upper == math.inf:
        return f"at least {amount(lower)}"
    return amount(lower) if lower == upper else f"{amount(lower)} to {amount(upper)}"
