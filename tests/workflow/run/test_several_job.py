"""Job files for sensors of several circuits, or of several unknowns."""

from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

import calib_hw
from calib_hw import InputError
from calib_hw.calibration.shot_planning import share_among_circuits
from calib_hw.circuits import repeated
from calib_hw.data.domain import Axis, Domain
from calib_hw.data.store.records import QUANTUM_BOUNDS
from calib_hw.data.store.store import Store
from calib_hw.job_file.job import read_job
from calib_hw.kinds.sweep.exact_response import quantum_bounds
from calib_hw.likelihood.likelihood import Likelihood
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment

FIELD = str(Path(__file__).parents[3] / "circuits" / "field.qasm")
A, B = Parameter("a"), Parameter("b")
ENDS = {"start": 0.4, "stop": 1.6}
MLE = {"estimator": {"method": "mle"}}


def turned(angle):
    circuit = QuantumCircuit(1)
    circuit.ry(angle, 0)
    return circuit


def sweep_of(sensor, **grid):
    return UncompiledExperiment.of(read_job({"sensor": sensor, "grid": grid})).lead


def test_circuits_that_name_their_parameter_differently_are_listed():
    with pytest.raises(InputError, match=r"has a, .* has b\. For one unknown, use one name"):
        sweep_of({"probe": [turned(A), turned(B)]}, stop=3)


def test_a_ladder_reads_both_quadratures_of_each_rung_on_each_copy(tmp_path):
    sensor = {"probe": "ghz_ladder", "qubits": 3, "copies": 2}
    result = calib_hw.run({"sensor": sensor, "grid": {"points": 24, "shots": 2000}} | MLE, tmp_path)
    data = calib_hw.load(tmp_path, copy=1)
    assert dict(data.sweep.circuit_sql) == {f"{q}{n}": n for n in (1, 2, 3) for q in ("cos", "sin")}
    for name, own in data.by_circuit().items():
        fringe = getattr(np, name[:3])(int(name[3:]) * data.theta)
        assert own.counts @ [1, -1] / 2000 == pytest.approx(fringe, abs=0.08)
        assert own.ideal_response.fisher == pytest.approx(int(name[3:]) ** 2, rel=1e-4)
    assert result.calibration.domain.circular.all()


def test_the_best_split_of_a_ladders_shots_beats_an_equal_one_as_predicted():
    sweep, rng = sweep_of({"probe": "ghz_ladder", "qubits": 8}), np.random.default_rng(0)
    response, circle = sweep.ideal.on(sweep.domain(), sweep.settings), sweep.domain()
    [split] = share_among_circuits(response, circle, [400])

    def rms_error(shots):
        theta = rng.uniform(0, 2 * np.pi, 3000)
        parts = zip(shots, response.circuits.values(), strict=True)
        counts = np.hstack([rng.multinomial(count, part.probabilities(theta)) for count, part in parts])
        return np.sqrt(np.mean(circle.difference(Likelihood(response, circle).peak(counts), theta) ** 2))

    assert sum(split.shots.values()) == 400
    assert rms_error(split.shots.values()) == pytest.approx(split.rms_error, rel=0.1)
    assert rms_error([50] * 8) == pytest.approx(split.equal_rms_error, rel=0.1)
    assert split.rms_error < 0.7 * split.equal_rms_error


def test_two_unknowns_are_calibrated_on_a_space_filling_set_that_can_grow(tmp_path):
    job = {"sensor": {"probe": FIELD}, "grid": {"axes": {"b": ENDS, "a": ENDS}, "points": 60, "shots": 2000}}
    job["estimator"] = {"method": "map", "prior": {"b": {"kind": "step", "low": 0.5, "high": 1.5}}}
    job["estimator"]["range"] = {"a": [0.6, 1.4]}
    assert calib_hw.run(job, tmp_path).calibration.theta_range == ((0.6, 1.4), (0.5, 1.5))
    data = calib_hw.load(tmp_path)
    assert (data.sweep.names, data.theta.shape) == (("a", "b"), (60, 2))
    both_zero = np.prod(np.cos(data.theta / 2) ** 2, axis=1)
    assert data.counts[:, data.outcomes.index("00")] / 2000 == pytest.approx(both_zero, abs=0.04)
    with Store(tmp_path) as store:
        bounds = store.read(QUANTUM_BOUNDS)
    assert bounds.fisher == pytest.approx(np.tile(np.eye(2), (9, 1, 1)), abs=1e-9)
    assert bounds.holevo == pytest.approx(2 / 1.2**2)

    job["grid"]["points"] = 70
    forecast = calib_hw.plan(job, tmp_path)
    assert forecast.plan.shots == 10 * 2000
    (accuracy,) = [each for each in forecast.accuracy if each.shots == 1000]
    assert accuracy.rms_error == pytest.approx([1000**-0.5] * 2, rel=0.15)
    assert "RMS error of a (rad)" in str(forecast)


def test_circuits_may_each_sense_one_of_the_unknowns(tmp_path):
    axes = {"a": ENDS | {"points": 5}, "b": {"theta": [0.5, 0.8, 1.1, "pi/2"]}}
    job = {"sensor": {"probe": {"first": turned(A), "second": turned(B)}}, "grid": {"axes": axes}} | MLE
    calib_hw.run(job | {"backend": {"name": "fake_manila"}}, tmp_path)
    data = calib_hw.load(tmp_path)
    assert data.theta.shape == (20, 2)
    for own, angle in zip(data.by_circuit().values(), data.theta.T, strict=True):
        assert own.counts[:, 1] / 10_000 == pytest.approx(np.sin(angle / 2) ** 2, abs=0.04)
    assert calib_hw.plan(job | {"backend": {"name": "fake_manila"}}, tmp_path).plan.shots == 0


def test_the_bounds_of_several_circuits_are_those_of_their_mixture():
    one, other = turned(A), turned(2 * A)
    one.rz(B, 0)
    other.rz(B, 0)
    domain = Domain((Axis(0.3, 1.3), Axis(0, 1)))
    alone, both = quantum_bounds([one], domain), quantum_bounds([one, other], domain)
    a = alone.points[:, 0]
    # For a pure qubit the Holevo bound is (Σ √(W/F))².
    assert alone.holevo == pytest.approx((1 + 1 / np.sin(a)) ** 2, rel=1e-3)
    diagonal = np.c_[np.full(9, 2.5), (np.sin(a) ** 2 + np.sin(2 * a) ** 2) / 2]
    assert both.fisher == pytest.approx(diagonal[:, None] * np.eye(2), abs=1e-9)
    least = (1 / diagonal).sum(axis=1)
    assert ((least < both.holevo) & (both.holevo <= 2 * least)).all()


def test_a_count_is_rounded_beside_an_angle():
    block, circuit = turned(0.1), turned(A)
    circuit.append(repeated(block, Parameter("n")), [0])
    sweep = sweep_of({"probe": circuit}, axes={"a": ENDS, "n": {"stop": 40}})
    assert [(axis.name, axis.unit) for axis in sweep.description.axes] == [("a", "rad"), ("n", "")]
    assert sweep.largest.tolist() == [1.6, 40]


@pytest.mark.parametrize(
    ("sensor", "period", "mirror"),
    [
        ({"probe": "twin_fock", "qubits": 4}, np.pi, 0),
        ({"probe": "ghz", "qubits": 5}, 2 * np.pi / 5, 0),
        ({"probe": turned(2 * A - 0.6)}, np.pi, 0.3),
        ({"probe": "ghz_ladder", "qubits": 2}, 2 * np.pi, None),
    ],
)
def test_the_least_period_and_a_mirror_are_found(sensor, period, mirror):
    sweep = sweep_of(sensor, stop=1)
    least, found = sweep.ideal.symmetry(sweep.description.period)
    assert least == pytest.approx(period)
    assert found is None if mirror is None else abs(np.sin(2 * np.pi * (found - mirror) / period)) < 1e-9


@pytest.mark.parametrize(
    ("probe", "tables", "message"),
    [
        (turned(A + 2 * B), {"grid": {"axes": {"a": ENDS, "b": ENDS}}}, r"a and b in the ratio 1 : -0\.5"),
        (FIELD, {}, r"2 parameters \(a, b\); give each a line"),
        (FIELD, {"grid": {"axes": {"a": ENDS, "c": ENDS}}}, "'c', which is not swept"),
        (FIELD, {"grid": {"axes": {"a": ENDS, "b": ENDS | {"points": 5}}}}, "every axis, or for none"),
        (FIELD, {"grid": {"axes": dict.fromkeys("ab", ENDS | {"points": 200})}}, "40,000 points"),
        (FIELD, {"grid": {"axes": {"a": ENDS, "b": {"stop": 90}}}}, "axes.b: .* degrees"),
        (FIELD, {"grid": {"axes": {"a": ENDS, "b": ENDS}}, "estimator": {"range": [0, 1]}}, "which of a, b"),
        ("ghz_ladder", {}, "takes its size"),
        ([], {}, "lists 0 circuits"),
        ([turned(A), turned(0.3)], {}, "circuit2 has no parameter"),
        ([turned(A), turned(2 * A)], {"fisher": {"at": 1}}, "measures one circuit"),
        ([turned(A), turned(2 * A)], {"grid": ENDS, "estimator": {"method": "direct"}}, "takes one circuit"),
    ],
)
def test_what_cannot_be_calibrated_is_refused_before_there_is_a_folder(tmp_path, probe, tables, message):
    with pytest.raises(InputError, match=message):
        calib_hw.run({"sensor": {"probe": probe}} | tables, tmp_path / "run")
    assert not (tmp_path / "run").exists()
