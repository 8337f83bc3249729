"""Outcome labels: the many ways of writing a bitstring, brought to one."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from calib_hw.data.bit_arrays import check_labels
from calib_hw.data.tally import Tally, are_bitstrings
from calib_hw.errors import InputError

MAX_BITS = 4096
_BITS = re.compile(r"(?:0b|\|)?([01][01 _]*)[>⟩]?", re.IGNORECASE)
_HEX = re.compile(r"0x[0-9a-f]+", re.IGNORECASE)
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?e\+\d+", re.IGNORECASE)
_WHOLE = re.compile(r"[0-9]{1,1200}")


def is_numeral(label: str) -> bool:
    """Whether a label is written as a bitstring or as a whole number."""
    return any(pattern.fullmatch(label) for pattern in (_BITS, _HEX, _WHOLE))


def in_order(labels: Iterable[str]) -> list[str]:
    """Numbers by value, then words alphabetically."""
    return sorted(labels, key=lambda label: (len(label) if label.isdecimal() else np.inf, label))


def tidy_outcomes(tally: Tally, *, bits: int | None = None, least_bits: int = 1) -> Tally:
    """Write bitstrings as plain digits of one width. Words and decimal numbers stay as they are.

    Hexadecimal labels, and bitstrings whose leading zeros a spreadsheet dropped, do not show their width.
    They take the smallest that holds them all.

    Args:
        bits: The width, where the user states it. Decimal labels are then the values of bitstrings.
        least_bits: A width that is known from elsewhere, for labels that do not show theirs.
    """
    if bits is not None and bits < 1:
        raise InputError(f"An outcome cannot have {bits} bits; give the register's width.")
    if are_bitstrings(tally.outcomes) and bits in (None, len(tally.outcomes[0])):
        return tally
    labels = [_plain(label) for label in tally.outcomes.tolist()]
    if any(_HEX.fullmatch(label) for label in labels):
        labels = _padded([f"{int(o, 16):b}" if _HEX.fullmatch(o) else o for o in labels], bits, least_bits)
    elif not any(label.strip("01") for label in labels):
        labels = _padded(labels, bits, least_bits if len(set(map(len, labels))) > 1 else 1)
    elif bits is not None:
        labels = _padded([f"{int(o):b}" if _WHOLE.fullmatch(o) else o for o in labels], bits, least_bits)
    if labels == tally.outcomes.tolist():
        return tally
    return tally.relabel(labels)


def _plain(label: str) -> str:
    label = label.strip()
    if not label:
        raise InputError("An outcome has no label; write a bitstring or a word for each count.")
    if not label.isprintable() or len(label) > 2 * MAX_BITS:
        raise InputError(f"The outcome {label[:40]!r} is not one short line of text; correct it.")
    if _ROUNDED.fullmatch(label):
        raise InputError(
            f"The outcome {label!r} was rounded by a spreadsheet; save it again from a column of text."
        )
    if match := _BITS.fullmatch(label):
        return match[1].replace(" ", "").replace("_", "")
    return label.lower() if label.lower() in ("even", "odd") else label


def _padded(labels: list[str], bits: int | None, least_bits: int) -> list[str]:
    if word := next((label for label in labels if label.strip("01")), None):
        raise InputError(
            f"The outcome {word[:40]!r} stands among bitstrings; write every outcome the same way."
        )
    widest = max(labels, key=len)
    # A label that kept a leading zero shows its true width.
    shown = [label for label in labels if label[0] == "0" and len(label) > 1]
    width = bits or max(len(widest), 0 if shown else least_bits)
    if width > MAX_BITS:
        raise InputError(f"Outcomes of {width:,} bits exceed the limit of {MAX_BITS:,}; keep fewer bits.")
    if odd := next((label for label in [*shown, widest.zfill(width)] if len(label) != width), None):
        raise InputError(
            f"The outcome {odd[:40]!r} has {len(odd)} bits where {width} are expected; "
            "give the counts of one register of one circuit."
        )
    check_labels(len(labels), width)
    return [label.zfill(width) for label in labels]
