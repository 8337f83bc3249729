"""The results of Qiskit's samplers and backends: which register to read, and its counts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from calib_hw.data.bit_arrays import Shots
from calib_hw.data.formats.vectors import Hints
from calib_hw.data.outcomes import MAX_BITS
from calib_hw.data.tally import Tally
from calib_hw.errors import InputError, suggest


def registers_of(pub: Any) -> dict[str, Shots]:
    """The registers of a ``SamplerPubResult``, a ``DataBin`` or a ``BitArray``. Empty for anything else."""
    if hasattr(pub, "num_bits"):
        return {"": Shots.from_packed(pub.array, pub.num_bits)}
    data = pub.data if hasattr(pub, "metadata") and hasattr(pub, "data") else pub
    if not (hasattr(data, "items") and hasattr(data, "shape")):
        return {}
    arrays = {name: array for name, array in data.items() if hasattr(array, "num_bits")}
    if not arrays and data is not pub:
        raise InputError("This result holds no measured bits; give the result of a Sampler job.")
    return {name: Shots.from_packed(array.array, array.num_bits) for name, array in arrays.items()}


def pub_tally(pubs: Sequence[Mapping[str, Shots]], register: str | None) -> Tally:
    """A row for each parameter set of each PUB."""
    if not pubs:
        raise InputError("The result holds no PUBs; give the result of a finished Sampler job.")
    chosen = [Shots.join([pub[name] for name in _choose_registers(pub, register)]) for pub in pubs]
    if len(widths := [*dict.fromkeys(shots.bits for shots in chosen)]) > 1:
        position = next(index for index, shots in enumerate(chosen) if shots.bits != widths[0])
        raise InputError(
            f"The first {position} PUBs have {widths[0]} bits and the next has {widths[1]}; "
            "choose those of one sweep with --pubs."
        )
    tallies, held = [], 0
    for shots in chosen:
        tallies.append(shots.tally(held=held))
        held += len(tallies[-1].outcomes)
    return Tally.stack(tallies)


def backend_result_counts(result: Mapping[str, Any], hints: Hints) -> tuple[list[Any], dict[str, Any]]:
    """The count dictionaries in a ``Result.to_dict()``, and what it says of the sweep."""
    try:
        dictionaries = [
            _experiment_counts(position, experiment, hints.register)
            for position, experiment in hints.choose(list(enumerate(result["results"])))
        ]
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"'results' is not as Qiskit's Result.to_dict() writes it ({error!r:.80}); save the result again."
        ) from error
    if not dictionaries:
        raise InputError("The result holds no experiments; give the result of a finished job.")
    device = str(result.get("backend_name") or "")
    simulated = "simulator" in device or device.startswith("fake_")
    return dictionaries, {"device": device or None, "source": "simulated" if simulated else None}


def _experiment_counts(
    position: int, experiment: Mapping[str, Any], register: str | None
) -> Mapping[str, Any]:
    if not experiment.get("success", True) or "counts" not in experiment["data"]:
        raise InputError(f"Experiment {position} holds no counts; choose the others with --pubs.")
    counts, header = experiment["data"]["counts"], experiment.get("header") or {}
    sizes = dict(header.get("creg_sizes") or [("", header.get("memory_slots") or 0)])
    if not (width := sum(sizes.values())):
        return counts
    if not 0 < width <= MAX_BITS:
        raise ValueError(f"it has {width} bits")
    places, low = {}, 0
    for name, size in sizes.items():
        places[name], low = slice(width - low - size, width - low), low + size
    kept = [places[name] for name in reversed(_choose_registers(places, register))]
    merged: Counter[str] = Counter()
    for key, count in counts.items():
        bits = f"{int(key, 16):0{width}b}" if key.lower().startswith("0x") else key.replace(" ", "")
        if len(bits) != width:
            raise ValueError(f"{key} does not have {width} bits")
        merged["".join(bits[place] for place in kept)] += count
    return merged


def _choose_registers(available: Iterable[str], register: str | None) -> list[str]:
    names = list(available)
    if register is None or names == [""]:
        if len(names) > 1:
            raise InputError(
                f"The result has the registers {', '.join(map(repr, names[:8]))}; choose one with "
                "--register, or join several by parting their names with commas."
            )
        return names
    chosen = [name.strip() for name in register.split(",")]
    if unknown := [name for name in chosen if name not in names]:
        raise InputError(f"The result has no register {unknown[0]!r}; {suggest(unknown[0], names)}")
    return chosen
