"""The ``[signal]`` table of a job file: something that the device does by itself."""

from __future__ import annotations

from numbers import Real
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from calib_hw.data.parsing import as_keyword
from calib_hw.data.signal import Target
from calib_hw.errors import InputError, naming, suggest
from calib_hw.job_file.base import MAX_SHOTS, JobTable
from calib_hw.job_file.quantities import Duration, Unit, parse_quantity


class Defaults(NamedTuple):
    """Of one quantity.

    Attributes:
        width: The qubits of a target. Zero where the user's circuit decides.
        waits: Whether its circuits are lengthened by a wait. If not, a gate or a circuit is repeated.
        longest: Seconds, or repetitions.
        range: Within this of zero the value is sought. Zero where there is nothing to choose.
    """

    unit: Unit
    width: int
    waits: bool
    longest: float
    range: float = 0.0


# The waits are about twice the best T2* and five times the best T1 of today's devices. Longer trains of
# gates would be more precise on paper, but heat a real qubit and make large jobs.
DEFAULTS = {
    "detuning": Defaults("Hz", 1, True, 400e-6, 2e6),
    "t1": Defaults("s", 1, True, 2e-3),
    "zz": Defaults("Hz", 2, True, 400e-6, 2e6),
    "sx_angle": Defaults("rad", 1, False, 512, 0.5),
    "cz_phase": Defaults("rad", 2, False, 128),
    "phase": Defaults("rad", 0, False, 64),
}
_DEFAULT_SHOTS, _MOST_FOR_PRECISION, _LEAST_SHOTS = 20_000, 1_000_000, 1_000
_WAITS, _REPETITIONS = (1e-6, 0.1), (4, 10_000)
_RANGES = {"Hz": (1e3, 2e7), "rad": (1e-3, 0.7)}


class SignalTable(JobTable):
    """What to measure, and how well. docs/reference/job-file.md has every key.

    Attributes:
        quantity: A built-in one, or the path of a circuit to repeat, or from Python a ``QuantumCircuit``.
        qubits: "all", or a list of qubits or of pairs.
        shots: For each qubit or pair. With a ``precision``, the most that may be taken.
    """

    quantity: Any
    qubits: Any = None
    shots: Annotated[int, Field(ge=_LEAST_SHOTS, le=MAX_SHOTS)] | None = None
    precision: Any = None
    longest: Any = None
    range: Any = None
    rounds: Annotated[int, Field(ge=1, le=10)] = 3
    every: Annotated[Duration, Field(gt=0)] | None = None
    readings: Annotated[int, Field(gt=0, le=10_000)] | None = None

    @field_validator("quantity")
    @classmethod
    def _name_path_or_circuit(cls, quantity: Any) -> Any:
        names = [name for name, each in DEFAULTS.items() if each.width]
        if isinstance(quantity, str) and not Path(quantity).suffix:
            if as_keyword(quantity) not in names:
                raise InputError(
                    f"{quantity!r} is no quantity or circuit file; {suggest(as_keyword(quantity), names)}"
                )
            return as_keyword(quantity)
        if not (isinstance(quantity, str | Path) or hasattr(quantity, "num_qubits")):
            raise InputError(
                f"{quantity!r} is no quantity; give a name, the path of a circuit file, or a circuit."
            )
        return quantity

    @field_validator("every", mode="before")
    @classmethod
    def _with_unit(cls, every: Any) -> Any:
        # Read as seconds, a number that was meant as minutes would spend a night's budget at once.
        if isinstance(every, Real):
            raise InputError(f'{every!r} has no unit; write it as "{every} min" or "{every} s".')
        return every

    @field_validator("qubits")
    @classmethod
    def _all_or_targets(cls, qubits: Any) -> Any:
        if isinstance(qubits, str) and as_keyword(qubits) == "all":
            return "all"
        items = list(qubits) if isinstance(qubits, list | tuple | range) else [qubits]
        targets = [list(item) if isinstance(item, list | tuple) else [item] for item in items]
        if not targets or not all(str(qubit).isdecimal() for target in targets for qubit in target):
            raise InputError(
                f'{qubits!r:.60} names no qubits; give "all", a list like [0, 5], or pairs like [[0, 1]].'
            )
        return tuple(tuple(map(int, target)) for target in targets)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.every is None) != (self.readings is None):
            raise InputError('Tracking has two keys; give both, such as every = "10 min" and readings = 48.')
        if self.precision is not None and self.rounds == 1:
            raise InputError("One round cannot stop at a precision; give 'shots', or more 'rounds'.")
        self.limits()
        return self

    @property
    def name(self) -> str:
        """The quantity's key in `DEFAULTS`."""
        return self.quantity if isinstance(self.quantity, str) and self.quantity in DEFAULTS else "phase"

    def check_for_probe(self, *, copies: object) -> None:
        """Refuse what does not go with a ``[sensor]``."""
        for is_wrong, remedy in (
            (
                self.name not in ("detuning", "phase"),
                f"senses a phase, not {self.name}; choose detuning or a circuit",
            ),
            (
                self.longest is None,
                'runs at one length; give it as longest, such as "5 us", or 8 repetitions',
            ),
            (self.qubits is not None, "is placed as a whole; move qubits to [backend], or leave it out"),
            (self.precision is not None, "is calibrated before it reads; give shots in place of precision"),
            (copies != 1, "runs by itself; remove copies"),
        ):
            if is_wrong:
                raise InputError(f"The probe of a [signal] {remedy}.")

    def targets(self, width: int) -> tuple[Target, ...] | None:
        """The qubits or pairs that were named, or None for all. One pair may be given as a plain list."""
        if self.qubits in (None, "all"):
            return None
        targets = (sum(self.qubits, ()),) if sum(map(len, self.qubits)) == width else self.qubits
        for target in targets:
            if len(target) != width or len(set(target)) != width:
                example = [0, 5] if width == 1 else [list(range(width)), list(range(width, 2 * width))]
                raise InputError(
                    f"signal.qubits: {list(target)} does not suit {self.name}; give a list such as {example}."
                )
            if targets.count(target) > 1:
                raise InputError(f"signal.qubits: {list(target)} is listed twice; name it once.")
        return targets

    def limits(self) -> dict[str, Any]:
        """The fields of a `Signal` that need no device. A wait is in µs there."""
        default = DEFAULTS[self.name]
        if self.range is not None and not default.range:
            raise InputError(f"All values of {self.name} are searched; leave out 'range'.")
        longest = self._within(
            "longest", "s" if default.waits else None, _WAITS if default.waits else _REPETITIONS
        )
        precision = self._within("precision", default.unit, (1e-12, 1e9))
        return {
            "quantity": self.name,
            "range": default.range
            and (self._within("range", default.unit, _RANGES[default.unit]) or default.range),
            "longest": round((longest or default.longest) * (1e6 if default.waits else 1), 6),
            "shots": self.shots or (_MOST_FOR_PRECISION if precision else _DEFAULT_SHOTS),
            "precision": precision,
            "rounds": self.rounds,
            "every": self.every or 0.0,
            "readings": self.readings or 0,
        }

    def _within(self, key: str, unit: Unit | None, ends: tuple[float, float]) -> float | None:
        """A key's value in ``unit``, or as a whole number of repetitions."""
        if (given := getattr(self, key)) is None:
            return None
        with naming(key):
            if not unit and not str(given).isdecimal():
                raise InputError(
                    f"{self.name} repeats a gate or a circuit, so give a whole number, not {given!r}."
                )
            value = parse_quantity(given, unit) if unit else int(given)
            if not ends[0] <= value <= ends[1]:
                hint = ', with its unit, such as "100 us"' * (unit == "s")
                raise InputError(
                    f"{given!r} is out of range; give {ends[0]:g} to {ends[1]:g} "
                    f"{unit or 'repetitions'}{hint}."
                )
        return value
