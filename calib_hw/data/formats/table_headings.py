"""What the headings of a table of counts mean, and which of a file's first lines holds them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from calib_hw.data.formats.vectors import Hints
from calib_hw.data.outcomes import is_numeral
from calib_hw.data.swept_quantity import ANGLE_NAMES, split_heading
from calib_hw.errors import InputError

# Within each part, the earlier name wins: beside 'count', a column 'frequency' is what was swept.
OUTCOME = (
    "outcome",
    "outcomes",
    "measurement outcome",
    "bitstring",
    "computational basis states",
    "state",
    "bits",
    "result",
)
SHOTS = ("shots", "n shots", "nshots", "num shots", "total shots", "total")
COUNT = ("count", "counts", "occurrences", "probability", "prob", "fraction", "frequency", "n", "p", *SHOTS)
REPEAT = ("repeat", "repetition", "rep", "shard", "run", "trial")
NUMBER = re.compile(r"[-+−]?[\d.,]+(?:e[-+]?\d+)?", re.IGNORECASE)
_DECORATED = re.compile(r"(?:counts?|prob|n|p)[ _]?[(\[]?(.+?)[)\]]?", re.IGNORECASE)


def key_of(heading: str) -> str:
    """A heading without its unit, letter case or underscores."""
    plain = unicodedata.normalize("NFKC", split_heading(heading)[0])
    return " ".join(plain.casefold().replace("_", " ").split())


def as_label(text: str) -> str:
    """Without the apostrophe that marks text in a spreadsheet, or the ".0" of a column of floats."""
    return text[1:] if text.startswith("'") else re.sub(r"^(\d+)\.0$", r"\1", text)


def outcome_in(heading: str) -> str | None:
    """The outcome in a heading such as ``01``, ``|01>``, ``count_01``, ``P(01)`` or ``even``."""
    plain = as_label(heading)
    match = _DECORATED.fullmatch(plain)
    for label in (plain, match[1] if match else ""):
        if is_numeral(label) or label.lower() in ("even", "odd"):
            return label
    return None


def find_header(rows: Sequence[tuple[list[str], list[str]]], hints: Hints) -> int:
    """Which of ``rows`` names the columns, unlike a title or data. Each comes with the row below it."""
    # From the surest sign to the weakest, so that a title which looks a little like a header loses.
    for is_header in (
        lambda names, _: all({*map(key_of, names)} & {*part} for part in (OUTCOME, COUNT)),
        lambda names, _: _names_outcomes(names, hints),
        _stands_over_numbers,
    ):
        for position, (names, below) in enumerate(rows):
            if len(names) > 1 and is_header(names, below):
                return position
    raise InputError(
        "No header was found; start the table with a row such as 'theta,outcome,count' or 'theta,00,01'."
    )


def _names_outcomes(names: list[str], hints: Hints) -> bool:
    if hints.outcomes and {*hints.outcomes} <= {*names}:
        return True
    labels = [label for name in names if (label := outcome_in(name))]
    if len(labels) < 2:
        return False
    if {*map(key_of, names)} & {*ANGLE_NAMES, key_of(hints.name or "theta")}:
        return True
    # Without a known name, the labels must be unlike counts, as 01 and |1> are.
    numbers = [name for name in names if NUMBER.fullmatch(name)]
    are_bits = len({*map(len, numbers)}) <= 1 and not "".join(numbers).strip("01")
    return are_bits and (not numbers or any(len(number) > 1 and number[0] == "0" for number in numbers))


def _stands_over_numbers(names: list[str], below: list[str]) -> bool:
    """Words, or words and a run of outcomes such as 0, 1, 2, above a row of numbers."""
    numbers = sorted(name for name in names if NUMBER.fullmatch(name))
    runs = [sorted(f"{number:{base}}" for number in range(len(numbers))) for base in "db"]
    is_data_below = len(below) == len(names) and sum(bool(NUMBER.fullmatch(cell)) for cell in below) > 1
    return is_data_below and numbers in runs and len(numbers) != 1 and sum(map(bool, names)) > 1
