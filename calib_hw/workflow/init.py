"""Start a project from one of the example job files."""

import re
from pathlib import Path

from calib_hw.data.atomic_write import replacing
from calib_hw.errors import InputError, suggest

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the checkout's jobs/ and circuits/ under examples/.
_EXAMPLES = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent
_CIRCUIT_FOLDER = "../circuits/"


def init(example: str = "twin_fock", folder: str | Path = ".") -> list[Path]:
    """Write an example job file in ``folder``, then any circuit that it uses. Nothing is overwritten."""
    examples = {path.stem: path for path in sorted((_EXAMPLES / "jobs").glob("*.toml"))}
    source = examples.get(example.lower().removesuffix(".toml").replace("-", "_"))
    if source is None:
        raise InputError(f"There is no example '{example}'; {suggest(example, examples)}")
    job = source.read_text(encoding="utf-8")
    texts = {Path(folder, source.name): job.replace(_CIRCUIT_FOLDER, "")}
    for name in re.findall(rf'"{re.escape(_CIRCUIT_FOLDER)}(.+?)"', job):
        texts[Path(folder, name)] = (_EXAMPLES / "circuits" / name).read_text(encoding="utf-8")
    for path, text in texts.items():
        if path.exists() and path.read_bytes() != text.encode():
            raise InputError(f"{path} exists and differs from the example; move it, or use another folder.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        with replacing(path) as draft:
            draft.write_bytes(text.encode())
    return list(texts)
