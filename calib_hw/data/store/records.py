"""What a store holds beside its counts: the name of each record, and the type of its value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.data.domain import ResponseTable, Sweep
from calib_hw.data.experiment import CircuitSize
from calib_hw.data.signal import Signal

T = TypeVar("T")
Qubits = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Record(Generic[T]):
    """The name under which a value is stored as JSON, and the conversions from and to that JSON."""

    name: str
    decode: Callable[[Any], T]
    encode: Callable[[Any], Any] = lambda value: value


@dataclass(frozen=True)
class StoredJob:
    """The job as it was last run. ``tables`` holds the keys that its file gave."""

    name: str
    source: Literal["measured", "simulated"]
    device: str
    tables: Mapping[str, Any]


@dataclass(frozen=True)
class ChipLayout:
    """A drawing of the device: [x, y] for each qubit, and the pairs of qubits that are coupled."""

    coordinates: list[list[float]]
    edges: list[list[int]]


@dataclass(frozen=True)
class RuntimeSettings:
    """How jobs are sent to a device. `status` and `cancel` read it here, because they have no job file.

    Attributes:
        budget: QPU seconds.
        limits: The job's ``[backend.limits]`` table.
        qubits: The physical qubits of each copy.
        left_off: The options that the job asks for and its shots are taken without, in words.
    """

    budget: float | None
    limits: Mapping[str, Any]
    qubits: Qubits
    mode: str
    left_off: str = ""


@dataclass(frozen=True)
class RunTags:
    """The tags that every job of a run carries, by which IBM can be asked for them.

    Attributes:
        run: Unique to the run.
        experiment: The same for all runs of the same circuits at the same points on the same device.
        folder: The last part of the folder's name, for a person to know it by.
    """

    run: str
    experiment: str
    folder: str


@dataclass(frozen=True, eq=False)
class QuantumBounds:
    """What one shot of the noiseless sensor allows, at m points of its p unknowns, circuits in equal shares.

    Attributes:
        points: Shape (m, p).
        fisher: The quantum Fisher matrices, shape (m, p, p).
        holevo: The Holevo bound on Tr(W Cov), for W = diag(1/width²) of the swept domain, shape (m,).
        note: Why either is missing.
    """

    points: Floats
    fisher: Floats | None = None
    holevo: Floats | None = None
    note: str = ""

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> QuantumBounds:
        given: dict[str, Any] = {
            name: np.array(value) if isinstance(value, list) else value for name, value in fields.items()
        }
        return cls(**given)


def _by_number(fields: Mapping[str, T]) -> dict[int, T]:
    return {int(number): value for number, value in fields.items()}


def _round_sizes(stored: Mapping[str, int] | list[int]) -> dict[int, int]:
    """Format 2 lists the round of every setting."""
    return dict(Counter(stored)) if isinstance(stored, list) else _by_number(stored)


JOB = Record("job", lambda fields: StoredJob(**fields), asdict)
# The fields of the job that may not change, by the names that a refusal shows.
IDENTITY: Record[dict[str, Any]] = Record("identity", dict)
QUBITS: Record[Qubits] = Record("qubits", lambda copies: tuple(map(tuple, copies)))
# Separates the random streams of folders that share a seed.
STREAM = Record("stream", int)
SWEEP = Record("sweep", Sweep.from_json, asdict)
IDEAL_RESPONSE = Record("textbook", ResponseTable.from_json, ResponseTable.to_json)
# Whether parameters reach the compiled circuits only through virtual rz gates, whose angles are exact.
VIRTUAL_ANGLES = Record("virtual_angles", bool)
QUANTUM_BOUNDS = Record("quantum_bounds", QuantumBounds.from_json, QuantumBounds.to_json)
CIRCUIT_SIZES = Record(
    "circuit_sizes",
    lambda sizes: {name: CircuitSize(**fields) for name, fields in sizes.items()},
    lambda sizes: {name: asdict(size) for name, size in sizes.items()},
)
CHIP = Record("chip", lambda fields: ChipLayout(**fields), asdict)
RUNTIME = Record("runtime", lambda fields: RuntimeSettings(**fields), asdict)
# Why `run --no-wait` submits no more, after a failure that stopped the run.
HALT = Record("halt", str)
# The id of the batch that the next job joins.
BATCH = Record("batch", str)
TAGS = Record("tags", lambda fields: RunTags(**fields), asdict)
# Shots were ordered, and the command has yet to give its result. To repeat it is then to resume it.
UNREPORTED = Record("unreported", bool)
SIGNAL = Record("signal", Signal.from_json, asdict)
# How many settings each round has, in the order of their positions.
ROUNDS = Record("rounds", _round_sizes)
# Why each round that was given up lacks its shots.
GAPS: Record[dict[int, str]] = Record("gaps", _by_number)
# About how many shots the rounds that are yet to be chosen will want.
LATER_SHOTS = Record("later_shots", int)
# A Fisher job adds the two records of fisher/measured/recipe.py.
