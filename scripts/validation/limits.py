"""What every study shares: its options, its tables, and the limits that set its exit code.

A study prints its tables, states a limit for each claim that the docs make from them, and returns the
result of `Limits.report`:

    def main(argv: Sequence[str] | None = None) -> int:
        options = study_parser(__doc__, quick="100 runs, not 1,000").parse_args(argv)
        limits = Limits()
        limits.share_at_least("Intervals that cover", covered, runs, 0.95)
        limits.at_most("MSE/CRB", scores.mean(), 1.1, stderr=scipy.stats.sem(scores))
        return limits.report()

A limit is a claim about the product, so it is the same with and without ``--quick``. What changes with the
sample is the allowance for chance, which follows from the number of trials or from the standard error.
"""

import argparse
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

# The exit code of a study that lacks its outside data. It is the code by which Automake's tests skip.
SKIPPED = 77
# How often a figure that is truly at its limit misses by chance. The studies hold hundreds of limits, and
# should seldom cry wolf. A smaller chance would let a real fault pass in a quick run.
FALSE_ALARM = 0.001
_STANDARD_ERRORS = float(stats.norm.isf(FALSE_ALARM))


def study_parser(description: str | None, *, quick: str) -> argparse.ArgumentParser:
    """The options of a study, to which it may add. ``quick`` says what ``--quick`` leaves out."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help=quick)
    return parser


def print_header(*titles: str) -> None:
    """Start a Markdown table, with a column of names and then columns of figures."""
    print(f"\n| {' | '.join(titles)} |\n|---{'|--:' * (len(titles) - 1)}|")


def print_row(*cells: object) -> None:
    texts = [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


@dataclass(frozen=True)
class Check:
    """One figure beside its limit. ``allowed`` is the limit with the allowance for chance."""

    name: str
    measured: str
    limit: str
    allowed: str
    met: bool


@dataclass
class Limits:
    """The checks of one study. A figure that is NaN misses its limit."""

    checks: list[Check] = field(default_factory=list)

    def at_most(self, name: str, measured: float, limit: float, *, stderr: float = 0.0) -> None:
        """A figure may pass its limit by 3.1 times ``stderr``, the error that the sample leaves in it."""
        self.between(name, measured, -np.inf, limit, stderr=stderr)

    def at_least(self, name: str, measured: float, limit: float, *, stderr: float = 0.0) -> None:
        self.between(name, measured, limit, np.inf, stderr=stderr)

    def between(self, name: str, measured: float, low: float, high: float, *, stderr: float = 0.0) -> None:
        lowest = low - _STANDARD_ERRORS * stderr
        highest = high + _STANDARD_ERRORS * stderr
        met = bool(np.isfinite(stderr) and lowest <= measured <= highest)
        self.checks.append(Check(name, f"{measured:.4g}", _span(low, high), _span(lowest, highest), met))

    def share_at_least(self, name: str, count: int, trials: int, limit: float) -> None:
        """Something happened in ``count`` of ``trials`` independent trials, and its chance is to be at least
        ``limit``. The count may be as low as the binomial quantile at `FALSE_ALARM`.

        A sample so small that any count would pass shows nothing, and is a miss.
        """
        fewest = int(stats.binom.ppf(FALSE_ALARM, trials, limit))
        self._add_share(name, count, trials, f"≥ {100 * limit:.4g}%", allowed=(fewest, trials))

    def share_at_most(self, name: str, count: int, trials: int, limit: float) -> None:
        """As `share_at_least`, for a chance of at most ``limit``. A limit of 0 allows no case at all."""
        most = int(stats.binom.isf(FALSE_ALARM, trials, limit))
        self._add_share(name, count, trials, f"≤ {100 * limit:.4g}%", allowed=(0, most))

    def require(self, name: str, holds: bool) -> None:
        """A claim that has no figure, such as that a certificate is withheld."""
        self.checks.append(Check(name, "yes" if holds else "no", "yes", "yes", bool(holds)))

    def report(self) -> int:
        """Print every figure beside its limit, and return the exit code. A study with no limit fails."""
        print_header("Check", "Measured", "Limit", "Allowed in this sample", "Result")
        for check in self.checks:
            result = "met" if check.met else "MISSED"
            print_row(check.name, check.measured, check.limit, check.allowed, result)
        met = sum(check.met for check in self.checks)
        print(f"\n{met} of {len(self.checks)} limits are met.")
        return 0 if self.checks and met == len(self.checks) else 1

    def _add_share(self, name: str, count: int, trials: int, limit: str, allowed: tuple[int, int]) -> None:
        fewest, most = allowed
        can_fail = fewest > 0 or most < trials
        span = f"{fewest:,} to {most:,}" if can_fail else "too few trials to tell"
        met = bool(can_fail and fewest <= count <= most)
        self.checks.append(Check(name, f"{count:,} of {trials:,}", limit, span, met))


def _span(low: float, high: float) -> str:
    if low == -np.inf:
        return f"≤ {high:.4g}"
    if high == np.inf:
        return f"≥ {low:.4g}"
    return f"{low:.4g} to {high:.4g}"
