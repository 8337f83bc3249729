"""Count vectors from a file of any supported format."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from calib_hw.data.formats.objects import as_vectors
from calib_hw.data.formats.vectors import Hints, Vectors
from calib_hw.errors import InputError, naming

MAX_FILE_BYTES = 500_000_000


class JobDescriptionError(InputError):
    """The file is the ``-info.json`` that IBM delivers beside a job's result. It names only the device."""

    def __init__(self, message: str, device: str) -> None:
        super().__init__(message)
        self.device = device


def read_file(path: Path, hints: Hints) -> Vectors:
    """Read a file, whose format is told from its content. Every refusal names the file."""
    with naming(path):
        text = _read_text(path)
        if path.suffix.lower() == ".json" or text[:100].lstrip().startswith(("{", "[{", "[\n", "[[")):
            return read_json(text, hints)
        if hints.pubs is not None or hints.register is not None:
            raise InputError("A table has no PUBs or registers; leave out --pubs and --register.")
        # Only tables need pandas, which is slow to import.
        from calib_hw.data.formats.csv_text import read_csv
        from calib_hw.data.formats.interpretation import interpret

        return interpret(read_csv(text, hints), hints)


def read_json(text: str, hints: Hints) -> Vectors:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or error.pos >= len(text.rstrip()):
            raise InputError(f"The JSON is cut short at line {error.lineno}; copy the file again.") from error
        raise InputError(
            f"Line {error.lineno}, column {error.colno} is not JSON ({error.msg}); "
            "use double quotes, and no comments, code fences or trailing commas."
        ) from error
    except InputError:
        raise
    except (RecursionError, ValueError) as error:
        raise InputError(
            "The JSON is nested too deeply, or a number is too long; give plain counts."
        ) from error
    if isinstance(document, Mapping) and {"id", "backend", "program"} <= document.keys():
        message = "This describes a job and holds no counts; give the job's -result.json file."
        raise JobDescriptionError(message, str(document["backend"]))
    return as_vectors(document, hints)


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"The file exceeds the limit of {MAX_FILE_BYTES // 10**6} MB; split it by repeat."
            )
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"The file cannot be read ({error.strerror}); check its path.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            "The file is not UTF-8 text; unpack it if it is an archive, or save it as 'CSV UTF-8'."
        ) from error
    if not text or text.isspace():
        raise InputError("The file is empty; copy or export it again.")
    return text


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # json would keep the last of two equal keys, and the first one's shots would vanish.
    if len(mapping := dict(pairs)) < len(pairs):
        [(twice, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"The key {twice[:40]!r} appears twice in one object; add up or delete one.")
    return mapping
