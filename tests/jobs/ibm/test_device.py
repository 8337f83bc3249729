"""What reaches the service, and where each shot lands on its way back."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from calib_hw.data.experiment import Experiment, Setting
from calib_hw.data.store.records import RUNTIME
from calib_hw.data.store.store import Store
from calib_hw.errors import IncompleteError, InputError
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.cost import plan_shards
from calib_hw.jobs.ibm.client import fetch_finished
from tests.stand_in.device import read_program
from tests.stand_in.isolation import CRN, OTHER_CRN
from tests.stand_in.sensor import device_table, expected_counts, known_experiment, rotate, run, stored_counts
from tests.stand_in.server import Fault, snapshot


@pytest.mark.parametrize("shots", [250, (100, 200, 700), (7, 11, 13)])
def test_known_states_come_back_at_their_points_in_their_bit_order(stand_in, tmp_path, shots):
    run(tmp_path, known_experiment(shots), device_table(), stand_in.service())
    assert stored_counts(tmp_path) == expected_counts(shots)


def test_a_top_up_with_added_points_buys_only_the_difference(stand_in, tmp_path):
    table, service, full = device_table(shard_shots=None), stand_in.service(), known_experiment(500)
    first = known_experiment(200)
    run(tmp_path, replace(first, settings=first.settings[:2]), table, service)
    run(tmp_path, replace(full, settings=full.settings[::-1]), table, service)
    assert [job.executions for job in stand_in.paid] == [400, 1100]
    assert stored_counts(tmp_path) == expected_counts(500)


def test_points_may_be_added_while_a_job_is_in_flight(stand_in, tmp_path):
    table, service, full = device_table(), stand_in.service(), known_experiment(100)
    run(tmp_path, replace(full, settings=full.settings[:2]), table, service, wait=False)
    run(tmp_path, full, table, service)
    assert stored_counts(tmp_path) == expected_counts(100)


def test_circuits_of_different_widths_share_a_job(stand_in, tmp_path):
    fixed = QuantumCircuit(5, 2)
    fixed.x(0)
    fixed.measure([2, 0], [0, 1])
    known = known_experiment(50)
    settings = (known.settings[0], Setting("fixed", (), 150), *known.settings[1:])
    experiment = replace(known, circuits={"fixed": fixed, **known.circuits}, settings=settings)
    run(tmp_path, experiment, device_table(shard_shots=None), stand_in.service())
    assert stored_counts(tmp_path) == [{"001": 50}, {"10": 150}, {"101": 50}, {"011": 50}]
    assert len(stand_in.jobs) == 1


@pytest.mark.parametrize(("copies", "bits"), [(100, 1), (20, 4)])
def test_copies_in_distinct_states_each_get_their_own_counts(stand_in, tmp_path, copies, bits):
    qubits = np.random.default_rng(0).permutation(133)[: copies * bits].reshape(copies, bits)
    points = 7 // bits + 1
    circuit, angles = QuantumCircuit(133, copies * bits), [Parameter(f"a{k:03}") for k in range(qubits.size)]
    for angle, qubit in zip(angles, qubits.flat, strict=True):
        rotate(circuit, angle, qubit)
    circuit.measure(qubits.ravel().tolist(), range(qubits.size))
    # Across the points, each copy spells out its own number.
    digits = np.arange(copies)[:, None] >> np.arange(points * bits).reshape(points, 1, bits) & 1
    settings = tuple(Setting("sensor", tuple(np.pi * row.ravel()), 10) for row in digits)
    experiment = Experiment({"sensor": circuit}, settings, tuple(map(tuple, qubits.tolist())))
    run(tmp_path, experiment, device_table(name="ibm_torino"), stand_in.service())
    for copy in range(copies):
        states = [format(copy >> point * bits & 2**bits - 1, f"0{bits}b") for point in range(points)]
        assert stored_counts(tmp_path, copy) == [{state: 10} for state in states]


@pytest.mark.parametrize("twirling", [True, "measure"])
def test_shots_that_twirling_rounds_up_count_as_delivered(stand_in, tmp_path, twirling):
    table, service = device_table(twirling=twirling, shard_shots=None), stand_in.service()
    assert plan_shards(known_experiment(1000), table, open_backend(table, service=service)).shots == 3072
    assert run(tmp_path, known_experiment(1000), table, service).delivered == 3072
    assert run(tmp_path, known_experiment(1024), table, service).complete
    assert stored_counts(tmp_path) == expected_counts(1024)
    assert "measurement_flips" in stand_in.paid[0].result and len(stand_in.jobs) == 1


def test_the_options_reach_the_service(stand_in, tmp_path):
    table = device_table(rep_delay=4e-4, dynamical_decoupling="xy4", instance="stand-in", max_qpu_seconds=9)
    run(tmp_path, with_step(known_experiment(100), idle_beside_gates), table, stand_in.service())
    request = stand_in.jobs["job-0"].request
    assert (request["program_id"], request["cost"], "private" in request) == ("executor", 9, False)
    assert request["params"]["options"]["rep_delay"] == 4e-4
    assert stored_counts(tmp_path) == expected_counts(100)
    # Qubit 2 has three flips of its own and idles once. Qubits 1 and 3 are not in use.
    assert [sent_to(stand_in, qubit).count("x") for qubit in (1, 2, 3)] == [0, 3 + 4, 0]


def idle_beside_gates(circuit):
    circuit.x(2)
    circuit.barrier(0, 2)
    circuit.x([0] * 40)
    circuit.barrier(0, 2)
    circuit.x(2)


def sent_to(stand_in, qubit):
    circuit = read_program(stand_in.jobs["job-0"].request["params"]).items[0].circuit
    return [step.name for step in circuit.data if circuit.qubits[qubit] in step.qubits]


def ramsey_on_a_pair(circuit):
    circuit.cx(0, 1)
    circuit.delay(4000, 0)
    circuit.cx(0, 1)


@pytest.mark.parametrize(
    ("option", "words"), [("dynamical_decoupling", "dynamical decoupling"), ("twirling", "gate twirling")]
)
def test_no_option_puts_pulses_or_frames_around_a_written_delay(stand_in, tmp_path, option, words):
    experiment, service = with_step(known_experiment(64), ramsey_on_a_pair), stand_in.service()
    table = device_table(**{option: True})
    [note] = plan_shards(experiment, table, open_backend(table, service=service)).notes
    assert f"without {words}" in note
    run(tmp_path, experiment, table, service)
    assert sent_to(stand_in, 0)[:3] == ["cx", "delay", "cx"]
    with Store(tmp_path) as store:
        assert store.shards()[0].provenance["left_off"] == words
        # As a store says whose shots were taken with the option on.
        store.write(RUNTIME, replace(store.require(RUNTIME), left_off=""))
    more = run(tmp_path, with_step(known_experiment(128), ramsey_on_a_pair), table, service)
    assert "cannot be pooled" in more.reason and len(stand_in.jobs) == 1


def test_a_swept_delay_is_sent_bound_and_priced_by_its_length(stand_in, tmp_path):
    circuit = QuantumCircuit(5, 1)
    circuit.x(0)
    circuit.delay(Parameter("wait"), 0)
    circuit.measure(0, 0)
    waits = (0, 16_000, 4_500_000)
    experiment = Experiment(
        {"sensor": circuit}, tuple(Setting("sensor", (n,), 10_000) for n in waits), ((0,),)
    )
    backend = open_backend(table := device_table(shard_shots=None, pilot=False), service=stand_in.service())
    seconds = plan_shards(experiment, table, backend).qpu_seconds
    assert seconds == np.ceil(2 + 30_000 * 355e-6 + 10_000 * sum(waits) * backend.dt)
    run(tmp_path, experiment, table, backend.service)
    items = read_program(stand_in.jobs["job-0"].request["params"]).items
    assert [item.circuit.data[1].params for item in items] == [[n] for n in waits]
    assert stored_counts(tmp_path) == [{"1": 10_000}] * 3


def test_twirling_takes_more_frames_for_more_shots_within_the_limit_on_instructions(stand_in, tmp_path):
    stand_in.held, service = True, stand_in.service()
    table = device_table(twirling="measure", shard_shots=10**7, pilot=False, max_qpu_seconds=10**5)
    run(tmp_path, known_experiment(10**6), table, service, wait=False)
    program = read_program(stand_in.jobs["job-0"].request["params"])
    assert (program.shots, program.items[0].shape) == (64, (10**6 // 64, 3))
    deep = with_step(known_experiment(10**6), lambda circuit: [circuit.cx(0, 1) for _ in range(400)])
    shards = plan_shards(deep, table, open_backend(table, service=service)).shards
    assert len(shards) == 4 and shards[0].shots / 64 * 400 * 5 < 26_800_000


def branch(circuit):
    with circuit.if_test((circuit.clbits[0], 1)):
        circuit.x(0)


def with_step(experiment, add):
    add(circuit := QuantumCircuit(5, 3))
    return replace(experiment, circuits={"sensor": circuit.compose(experiment.circuits["sensor"])})


@pytest.mark.parametrize(
    ("experiment", "options", "message"),
    [
        (with_step(known_experiment(1), lambda c: c.h(0)), {}, "instruction h"),
        (with_step(known_experiment(1), lambda c: c.cx(0, 4)), {}, "instruction cx"),
        (with_step(known_experiment(1), branch), {"dynamical_decoupling": True}, "options do not suit"),
        (
            known_experiment(10**10),
            {"shard_shots": None, "limits": {"executions_per_job": 10**6}},
            "over 10,000 jobs",
        ),
        (known_experiment(1), {"rep_delay": 250}, "give seconds from 0 to 0.0005"),
        (replace(known_experiment(1), settings=(Setting("sensor", (0, np.nan), 1),)), {}, "not finite"),
    ],
)
def test_what_a_device_would_refuse_is_never_sent(stand_in, tmp_path, experiment, options, message):
    table, service = device_table(**options), stand_in.service()
    with pytest.raises(InputError, match=message):
        plan_shards(experiment, table, open_backend(table, service=service))
    with pytest.raises(InputError, match=message):
        run(tmp_path, experiment, table, service)
    assert "submit" not in stand_in.requests


def test_a_job_with_too_many_instructions_is_refused(stand_in):
    deep = with_step(known_experiment(1), lambda circuit: circuit.x([0] * 2000))
    wide = replace(deep, settings=tuple(Setting("sensor", (0, k), 1) for k in range(7000)))
    table = device_table()
    with pytest.raises(InputError, match="28,455,000 instructions"):
        plan_shards(wide, table, open_backend(table, service=stand_in.service()))


def test_a_qubit_that_fails_overnight_stops_the_run_after_collecting(stand_in, tmp_path):
    run(tmp_path, known_experiment(200), device_table(), stand_in.service(), wait=False)
    stand_in.properties["manila"] = properties = snapshot("manila", "props")
    properties["qubits"][4].append(
        properties["qubits"][4][0] | {"name": "operational", "unit": "", "value": 0}
    )
    collection = run(tmp_path, known_experiment(200), device_table(), stand_in.service())
    assert (collection.delivered, len(stand_in.jobs)) == (300, 1)
    assert "faulty qubit 4" in collection.reason


def kill_coupler(stand_in):
    stand_in.properties["manila"] = properties = snapshot("manila", "props")
    gate = next(gate for gate in properties["gates"] if gate["qubits"] == [0, 1])
    next(entry for entry in gate["parameters"] if entry["name"] == "gate_error")["value"] = 1


def test_jobs_that_queue_for_a_dead_coupler_are_cancelled_and_ordered_again_later(stand_in, tmp_path):
    experiment = with_step(known_experiment(300), lambda circuit: circuit.cx(0, 1))
    job, stand_in.held = (tmp_path, experiment, device_table(pilot=False), stand_in.service()), True
    run(*job, wait=False)
    stand_in.finish(stand_in.jobs["job-0"])
    kill_coupler(stand_in)
    assert "faulty coupler 0-1), so the queued jobs are cancelled" in run(*job).reason
    assert "faulty coupler 0-1" in run(*job, wait=False).reason
    assert [job.id for job in stand_in.paid] == ["job-0"]
    stand_in.held, stand_in.properties = False, {}
    assert run(*job).delivered == 900


def test_a_coupler_that_dies_under_a_waiting_runner_is_sent_no_more(stand_in, tmp_path):
    def fail(*_):
        if len(stand_in.jobs) == 1:
            kill_coupler(stand_in)

    job = (tmp_path, with_step(known_experiment(200), lambda circuit: circuit.cx(0, 1)), device_table())
    collection = run(*job, stand_in.service(), progress=fail)
    assert (collection.delivered, len(stand_in.jobs)) == (300, 1)
    assert "error of 1 for cx on the faulty coupler 0-1" in collection.reason
    stand_in.properties.clear()
    assert run(*job, stand_in.service()).complete


def test_a_shard_keeps_the_time_and_the_errors_of_when_it_ran(stand_in, tmp_path):
    service, table = stand_in.service(), device_table()
    backend = open_backend(table, service=service)
    stand_in.properties["manila"] = properties = snapshot("manila", "props")
    next(entry for entry in properties["qubits"][2] if entry["name"] == "readout_error")["value"] = 0.25
    properties["last_update_date"] = "2027-01-02T03:04:00Z"
    run(tmp_path, known_experiment(100), device_table(name=backend))
    with Store(tmp_path) as store:
        [shard] = store.shards()
    assert shard.time == stand_in.jobs["job-0"].ended
    assert shard.provenance["device_errors"]["qubits"][0]["readout_error"] == 0.25
    assert datetime.fromisoformat(shard.provenance["calibrated"]) == datetime(2027, 1, 2, 3, 4, tzinfo=UTC)
    assert shard.provenance["versions"]["qiskit-ibm-runtime"].startswith("0.52")


def test_the_plan_is_what_is_then_sent(stand_in, tmp_path):
    table, experiment = device_table(shard_shots=None, max_qpu_seconds=200), known_experiment(100_000)
    backend = open_backend(table, service=stand_in.service())
    plan = plan_shards(experiment, table, backend)
    assert not stand_in.jobs and not plan.notes
    run(tmp_path, experiment, device_table(name=backend, shard_shots=None, max_qpu_seconds=200))
    assert [shard.shots for shard in plan.shards] == [job.executions for job in stand_in.paid]
    assert plan.qpu_seconds == pytest.approx(sum(job.seconds for job in stand_in.paid), rel=0.04)
    with Store(tmp_path) as store:
        more = plan_shards(known_experiment(200_000), table, backend, store=store)
    assert (more.held_shots, more.shots) == (300_000, 300_000)
    assert "raise max_qpu_seconds" in more.notes[0]


def test_the_plan_warns_of_the_time_left_on_the_instance(stand_in):
    stand_in.usage = {"usage_limit_seconds": 600, "usage_consumed_seconds": 580}
    table = device_table(shard_shots=None)
    backend = open_backend(table, service=stand_in.service())
    assert not plan_shards(known_experiment(10_000), table, backend).notes
    [note] = plan_shards(known_experiment(100_000), table, backend).notes
    assert "the instance has 20 left" in note


def test_no_job_passes_ten_million_executions(stand_in):
    table = device_table(shard_shots=10**8)
    plan = plan_shards(known_experiment(10**7), table, open_backend(table, service=stand_in.service()))
    assert plan.shots == 3 * 10**7
    assert 9 * 10**6 < max(shard.shots for shard in plan.shards) <= 10**7


def test_a_missing_account_says_how_to_save_one(stand_in):
    with pytest.raises(InputError, match=r"No IBM Quantum account is saved.*save_account\(token="):
        open_backend(device_table())
    assert not stand_in.requests


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"name": "ibm_torin"}, "did you mean 'ibm_torino'"), ({"instance": "other"}, "no instance other")],
)
def test_a_wrong_device_or_instance_is_named(stand_in, fields, message):
    stand_in.save_account()
    with pytest.raises(InputError, match=message):
        open_backend(device_table(**fields))


@pytest.mark.parametrize("route", ["token", "instances", "devices", "configuration", "properties"])
def test_an_outage_at_the_start_is_waited_out_and_never_blamed_on_the_user(stand_in, route):
    stand_in.save_account()
    stand_in.faults[route].extend([Fault(503)] * 3)
    assert open_backend(device_table(instance=CRN)).name == "ibm_manila"
    stand_in.faults[route].extend([Fault(503)] * 100)
    with pytest.raises(IncompleteError, match=r"503.*try again later"):
        open_backend(device_table())


def test_jobs_are_billed_to_the_chosen_instance_or_not_sent(stand_in, tmp_path):
    stand_in.save_account()
    table = device_table(instance="second")
    with pytest.raises(InputError, match=r"would send the jobs to the instance .*stand-in"):
        open_backend(table, service=stand_in.service())
    stand_in.faults["submit"].append(Fault(504, acts=1))
    run(tmp_path, known_experiment(100), table, wait=False)
    # Under another instance the job could not be found, and would be bought again.
    assert "set instance to it" in run(tmp_path, known_experiment(100), device_table()).reason
    assert run(tmp_path, known_experiment(100), table).complete
    assert [job.instance for job in stand_in.jobs.values()] == [OTHER_CRN]


def test_a_refused_key_is_named(stand_in):
    stand_in.save_account()
    stand_in.faults["token"].append(Fault(400))
    with pytest.raises(InputError, match="does not accept the saved account"):
        open_backend(device_table())


def test_a_finished_job_can_be_fetched_by_its_id(stand_in, tmp_path):
    stand_in.save_account()
    stand_in.held = True
    run(tmp_path, known_experiment(100), device_table(), wait=False)
    for job_id, message in (("job-0", "is queued"), ("job-9", "knows no job"), ("../usage", "not a job id")):
        with pytest.raises(InputError, match=message):
            fetch_finished(job_id)
    stand_in.held = False
    raw, device = fetch_finished("job-0")
    assert (json.loads(raw)["schema_version"], device) == ("v2.0", "ibm_manila")


def test_circuits_are_sent_in_a_format_that_the_service_reads(stand_in, tmp_path):
    assert run(tmp_path, known_experiment(10), device_table(), stand_in.service()).complete
    assert stand_in.jobs["job-0"].request["params"]["quantum_program"]["circuits"]["qpy_version"] == 17


def test_a_job_is_sized_by_the_payload_that_is_sent(stand_in, tmp_path, monkeypatch):
    train, service = (
        with_step(known_experiment(10), lambda circuit: circuit.x([0] * 2000)),
        stand_in.service(),
    )
    run(tmp_path / "sent", train, device_table(), service)
    sent = len(json.dumps(stand_in.jobs["job-0"].request["params"], separators=(",", ":")))
    monkeypatch.setattr("calib_hw.jobs.ibm.limits.MAX_PAYLOAD_BYTES", 1.1 * sent)
    assert run(tmp_path / "fits", train, device_table(), service).complete
    monkeypatch.setattr("calib_hw.jobs.ibm.limits.MAX_PAYLOAD_BYTES", 0.9 * sent)
    with pytest.raises(InputError, match="bytes exceeds IBM's limit"):
        run(tmp_path / "refused", train, device_table(), service)


def three_copies():
    """Copy k is qubit 2k, and reads 1 where its own angle is π."""
    circuit = QuantumCircuit(5, 3)
    for copy in range(3):
        rotate(circuit, Parameter(f"a{copy}"), 2 * copy)
    circuit.barrier(0, 2, 4)
    circuit.measure([0, 2, 4], range(3))
    settings = (Setting("sensor", (np.pi, np.pi, 0), 200), Setting("sensor", (0, np.pi, np.pi), 200))
    return Experiment({"sensor": circuit}, settings, ((0,), (2,), (4,)))


@pytest.mark.parametrize(
    "options", [{}, {"twirling": "measure", "shard_shots": 128}], ids=["plain", "twirled"]
)
def test_a_faulty_copy_drops_out_with_its_reason_and_the_others_go_on(stand_in, tmp_path, options):
    job = tmp_path, three_copies(), device_table(**options), stand_in.service()
    run(*job, wait=False)
    stand_in.finish(stand_in.jobs["job-0"])
    stand_in.break_qubit("manila", 2, operational=False)
    assert run(*job).complete
    with Store(tmp_path) as store:
        first, *_, last = store.shards()
        shots = int(store.delivered()[0])
    assert not first.left_out
    assert last.left_out == {1: "IBM reports that the faulty qubit 2 is not operational."}
    assert stored_counts(tmp_path, 0) == [{"1": shots}, {"0": shots}]
    assert stored_counts(tmp_path, 1) == [{"1": first.shots[0]}] * 2
    assert stored_counts(tmp_path, 2) == [{"0": shots}, {"1": shots}]


def test_a_queued_job_keeps_its_place_when_one_copy_turns_faulty(stand_in, tmp_path):
    job, stand_in.held = (tmp_path, three_copies(), device_table(pilot=False), stand_in.service()), True
    run(*job, wait=False)
    stand_in.break_qubit("manila", 4)
    run(*job, wait=False)
    stand_in.held = False
    assert run(*job).complete and len(stand_in.jobs) == 2
    assert stored_counts(tmp_path, 0) == [{"1": 200}, {"0": 200}] and stored_counts(tmp_path, 2) == [{}, {}]
