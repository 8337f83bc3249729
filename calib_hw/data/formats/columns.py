"""Which column of a table is which. docs/importing.md states these rules for users."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from calib_hw.data.formats.vectors import SWEEP_PREFIX, TIME_HEADING, Hints
from calib_hw.data.outcomes import is_numeral
from calib_hw.data.swept_quantity import ANGLE_NAMES, split_heading
from calib_hw.errors import InputError, suggest

if TYPE_CHECKING:
    from calib_hw.data.formats.table import Table

# Within each role, the earlier heading wins: beside 'count', a column 'frequency' is what was swept.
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
_OUTCOME_WORDS = ("even", "odd", "dark", "bright", "ground", "excited", "down", "up")
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:e[-+]?\d+)?", re.IGNORECASE)
_DECORATED = re.compile(r"(?:counts?|prob|n|p)[ _]?[(\[]?(.+?)[)\]]?", re.IGNORECASE)


@dataclass(frozen=True)
class Columns:
    """The headings of a table by their roles.

    Attributes:
        swept: The swept quantities.
        label: What tells count vectors apart where there are no settings, or none are wanted.
        outcome: The column that names each row's outcome. None in a wide table.
        counts: One column in a long table, and one for each outcome in a wide one.
    """

    swept: list[str]
    label: str | None
    repeat: str | None
    outcome: str | None
    counts: list[str]
    shots: str | None
    unread: list[str]

    @property
    def keys(self) -> list[str]:
        """The columns in which rows must agree for their counts to add up."""
        return [name for name in (*self.swept, self.label, self.repeat) if name]


def find_columns(table: Table, hints: Hints) -> Columns:
    free = [name for name in table.frame if not name.lower().startswith((SWEEP_PREFIX, TIME_HEADING))]
    named = _take(free, _swept_keys(hints))
    repeat, outcome = _take(free, REPEAT), _take(free, OUTCOME)
    count = _take(free, COUNT) if outcome else None
    if outcome and not count:
        raise InputError(f"There is a column {outcome!r} but none of counts; add one named 'count'.")
    shots = _take(free, SHOTS)
    counts = [count] if count else _outcome_columns(table, free, hints, first_is_swept=not named)
    others = [name for name in free if name not in counts]
    varying = [named] if named else [name for name in others if _tells_vectors_apart(table, name, outcome)]
    swept = [name for name in varying if hints.settings and (named or np.isfinite(table.numbers(name)).any())]
    # Of several columns that could label the vectors, a time says most.
    label = None if swept else min(varying, key=lambda name: "time" not in name.lower(), default=None)
    unread = [name for name in others if name not in (*swept, label)]
    return Columns(swept, label, repeat, outcome, counts, shots, unread)


def _swept_keys(hints: Hints) -> list[str]:
    names = [key_of(hints.name), *ANGLE_NAMES] if hints.name else ANGLE_NAMES
    return [name + ending for name in names for ending in ("", "s")]


def _take(free: list[str], keys: Sequence[str]) -> str | None:
    """Remove from ``free`` the heading with the earliest of ``keys``."""
    found = [*map(key_of, free)]
    key = next((key for key in keys if key in found), None)
    if found.count(key or "?") > 1:
        raise InputError(f"Two columns are named {key!r}; delete or rename one.")
    return free.pop(found.index(key)) if key else None


def _tells_vectors_apart(table: Table, name: str, outcome: str | None) -> bool:
    distinct, rows = len(table.texts(name)), len(table.frame)
    # In one histogram no outcome recurs, and a further column only says more about each outcome.
    if outcome and not table.of_records and len(table.texts(outcome)) == rows:
        return 1 < distinct < rows and key_of(name) not in COUNT
    return distinct > 1


def _outcome_columns(table: Table, free: list[str], hints: Hints, *, first_is_swept: bool) -> list[str]:
    """Those that the user names, that are headed by an outcome, or that add up to one total in every row."""
    if hints.outcomes:
        if missing := next((name for name in hints.outcomes if name not in free), None):
            raise InputError(f"There is no column {missing!r}; {suggest(missing, free)}")
        return [name for name in free if name in hints.outcomes]
    sure = [name for name in free if outcome_in(name) or name in hints.known]
    possible = [name for name in free if name in sure or _may_be_counts(table, name)]
    without_first = [name for name in possible if name in sure or not first_is_swept or name != free[0]]
    if len(sure) > 1 and without_first == sure:
        return sure
    for names in (sure, without_first, possible):
        totals = sum(np.nan_to_num(table.numbers(name))[table.codes(name)] for name in names)
        if len(names) > 1 and len(table.frame) > 2 and not np.ptp(totals):
            return names
    if len(sure) > 1:
        doubtful = next(name for name in without_first if name not in sure)
        raise InputError(
            f"The column {doubtful!r} may be one more outcome beside {sure[0]!r}; "
            "list the columns of counts with --outcomes, or name the swept one with --name."
        )
    raise InputError(
        f"It is not certain which of {', '.join(map(repr, free[:8]))} hold counts; list them with --outcomes "
        "if each is one outcome, or else name the columns 'outcome' and 'count'."
    )


def _may_be_counts(table: Table, name: str) -> bool:
    values = table.numbers(name)[[bool(text) for text in table.texts(name)]]
    is_constant = len(table.frame) > 1 and len(table.texts(name)) == 1
    is_whole = values.size and ((values >= 0) & (values == np.rint(values))).all()
    return bool(_NUMBER.fullmatch(name) or (is_whole and not is_constant and not split_heading(name)[1]))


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
    labels = (plain, match[1]) if match else (plain,)
    return next((label for label in labels if is_numeral(label) or label.lower() in _OUTCOME_WORDS), None)


def has_role(heading: str, hints: Hints) -> bool:
    """Whether a heading says that its column is something other than the counts of one outcome."""
    return key_of(heading) in (*_swept_keys(hints), *OUTCOME, *COUNT, *REPEAT)


def names_counts(names: list[str], hints: Hints) -> bool:
    """Whether a line is surely a header: it names an outcome and a count, or two outcomes."""
    keys = {*map(key_of, names)}
    if keys & {*OUTCOME} and keys & {*COUNT}:
        return True
    outcomes = [name for name in names if outcome_in(name) or name in (hints.outcomes or hints.known)]
    # Numbers alone could be a row of data, so they need a known word beside them.
    words = [name for name in outcomes if not _NUMBER.fullmatch(name)]
    return len(outcomes) > 1 and bool(keys & {*_swept_keys(hints)} or len(words) > 1)


def heads_numbers(names: list[str], below: list[str]) -> bool:
    """Whether a line holds words, or outcomes such as 0, 1, 2 or 00, 11, above a full row with numbers."""
    numbers = sorted(name for name in names if _NUMBER.fullmatch(name))
    runs = [sorted(f"{number:{base}}" for number in range(len(numbers))) for base in "db"]
    are_bits = len({*map(len, numbers)}) == 1 and not "".join(numbers).strip("01")
    are_outcomes = len(numbers) != 1 and (numbers in runs or (are_bits and len({*numbers}) == len(numbers)))
    is_data_below = len(below) == len(names) and sum(bool(_NUMBER.fullmatch(cell)) for cell in below) > 1
    return are_outcomes and is_data_below and sum(map(bool, names)) > 1
