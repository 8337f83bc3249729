import numpy as np
import pandas as pd
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Parameter
from qiskit.primitives import StatevectorSampler
from qiskit.providers.basic_provider import BasicSimulator

from calib_hw import Dataset, InputError

THETA = [np.pi, 0.0]
DICTIONARIES = [{"01": 7, "10": 1}, {"10": 8}]
LONG = pd.DataFrame({"theta": [np.pi, np.pi, 0], "outcome": ["01", "10", "10"], "count": [7, 1, 8]})


def contents(data):
    return data.theta.tolist(), data.outcomes, data.counts.tolist()


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ((THETA, DICTIONARIES), {}),
        ((["pi", "0"], DICTIONARIES), {}),
        (([180, 0], DICTIONARIES), {"unit": "deg"}),
        ((np.array(THETA)[:, None], [[7, 1], [0, 8]]), {"outcomes": np.array(["01", "10"])}),
        ((THETA, [{"0x1": 7, "0x2": 1}, {"0x2": 8}]), {}),
        ((THETA, [{1: 7, 2: 1}, {2: 8}]), {"bits": 2}),
        ((THETA, [{"01": 0.875, "10": 0.125}, {"10": 1.0}]), {"shots": 8}),
        ((pd.Series(THETA), pd.Series(DICTIONARIES)), {}),
        ((THETA, pd.DataFrame(DICTIONARIES)), {}),
        ((dict(zip(THETA, DICTIONARIES, strict=True)),), {}),
        ((LONG,), {}),
        ((LONG.assign(outcome=[1, 10, 10]),), {}),
        ((LONG.pivot(index="theta", columns="outcome", values="count"),), {}),
    ],
)
def test_every_form_gives_the_same_dataset(arguments, options):
    data = Dataset.from_counts(*arguments, **options)
    assert contents(data) == ([0, np.pi], ("01", "10"), [[0, 8], [7, 1]])
    assert data.sweep.unit == "rad"


def flipped_by_theta():
    """At 0 and π, register a reads 10 and 11, and register b reads 0."""
    circuit = QuantumCircuit(QuantumRegister(3), ClassicalRegister(2, "a"), ClassicalRegister(1, "b"))
    circuit.rx(Parameter("theta"), 0)
    circuit.x(1)
    circuit.measure(range(3), range(3))
    return circuit


def test_a_samplers_result_and_its_parts():
    pubs = [(flipped_by_theta(), [0.0]), (flipped_by_theta(), [[np.pi], [0.0]])]
    result = StatevectorSampler(seed=1).run(pubs, shots=5).result()
    expected = ([0, np.pi], ("10", "11"), [[5, 0], [0, 5]])
    for counts in (result[1], result[1].data, result[1].data.a):
        assert contents(Dataset.from_counts(THETA, counts, register="a")) == expected
    assert contents(Dataset.from_counts(THETA, result, pubs=[1], register="a")) == expected
    jobs = [StatevectorSampler().run([(flipped_by_theta(), [theta])], shots=5).result() for theta in THETA]
    assert contents(Dataset.from_counts(THETA, jobs, register="a")) == expected
    joined = Dataset.from_counts([0, *THETA], result, register="a,b")
    assert contents(joined)[1:] == (("010", "011"), [[10, 0], [0, 5]])
    with pytest.raises(InputError, match="registers 'a', 'b'; choose one"):
        Dataset.from_counts([0, *THETA], result)


def test_a_backends_result_keeps_its_width_and_is_labelled_simulated():
    circuits = [flipped_by_theta().assign_parameters([theta]) for theta in THETA]
    result = BasicSimulator().run(circuits, shots=5).result()
    data = Dataset.from_counts(THETA, result, register="a,b")
    assert contents(data) == ([0, np.pi], ("010", "011"), [[5, 0], [0, 5]])
    assert data.sweep.source == "simulated"
    jobs = [BasicSimulator().run(circuit, shots=5).result() for circuit in circuits]
    assert contents(Dataset.from_counts(THETA, jobs, register="a,b")) == contents(data)
    assert Dataset.from_counts(THETA, result.to_dict(), register="b").outcomes == ("0",)


def test_repeats_become_shards_in_the_order_of_their_numbers():
    data = Dataset.from_counts([1, 0, 1, 1], [[1, 0], [2, 0], [0, 4], [0, 8]], repeat=[10, 2, 2, 2])
    assert data.shard_labels == ("2", "10")
    assert data.shard_counts.tolist() == [[[2, 0], [0, 12]], [[0, 0], [1, 0]]]
    assert data.shots.tolist() == [2, 13]
    assert contents(data.select_shards([1])) == ([1], ("0", "1"), [[1, 0]])


def test_settings_that_differ_by_rounding_meet_and_those_without_shots_go():
    data = Dataset.from_counts([0.1 + 0.2, 0.3, 1], [[1, 0], [0, 2], [0, 0]])
    assert contents(data) == ([0.3], ("0", "1"), [[1, 2]])


def test_a_sweep_of_something_else_keeps_its_name_and_unit():
    frame = pd.DataFrame({"delay (us)": [1, 2], "0": [3, 4], "1": [5, 6]})
    sweep = Dataset.from_counts(frame, period=8).sweep
    assert (sweep.name, sweep.unit, sweep.period) == ("delay", "us", 8)
    assert Dataset.from_counts([1], [[1, 2]], name="amplitude").sweep.unit == ""
    assert Dataset.from_counts([1], [[1, 2]], unit="deg", period=180).sweep.period == np.pi


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (([0, np.nan], DICTIONARIES), {}, "Setting 1 is nan"),
        (([0, 1, 2], DICTIONARIES), {}, "3 settings for 2 count vectors"),
        ((np.zeros((2, 5)), DICTIONARIES), {}, "limit of 4 swept quantities"),
        (([], []), {}, "no count vectors"),
        ((DICTIONARIES,), {}, "no settings"),
        (([0, np.pi], LONG), {}, "other settings than those given"),
        (([0], [[0, 0]]), {}, "Every count is zero"),
        (([0], [[1, 2]]), {"outcomes": ["a"]}, "2 columns for 1 outcomes"),
        (([0], [[1, 2]]), {"outcomes": ["a", "a"]}, "same label"),
        ((THETA, DICTIONARIES), {"repeat": [0]}, "1 repeats for 2"),
        ((THETA, DICTIONARIES), {"readout": "partiy"}, "did you mean 'parity'"),
        ((THETA, DICTIONARIES), {"peroid": 1}, "did you mean 'period'"),
        ((THETA, DICTIONARIES), {"sql": -1}, "above zero"),
        ((THETA, DICTIONARIES), {"shots": 9}, "add up to 8, not 9"),
        ((THETA, DICTIONARIES), {"pubs": "2-3"}, "no PUB '2-3'"),
    ],
)
def test_refusals(arguments, options, cause):
    with pytest.raises(InputError, match=cause):
        Dataset.from_counts(*arguments, **options)
