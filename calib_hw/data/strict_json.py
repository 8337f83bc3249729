"""Results as strict JSON, which has no NaN and no infinity."""

from typing import Any


def to_json(value: Any) -> str:
    """Dataclasses, arrays, paths and times are converted. A number that is not finite becomes null."""
    import pydantic_core

    return pydantic_core.to_json(
        value, indent=2, inf_nan_mode="null", fallback=lambda array: array.tolist()
    ).decode()
