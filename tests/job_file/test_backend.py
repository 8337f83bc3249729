import pytest
from qiskit.providers import BackendV2, Options
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator

import calib_hw


class Vendor(BackendV2):
    target = GenericBackendV2(2, seed=1).target
    max_circuits = 100

    @classmethod
    def _default_options(cls):
        return Options(shots=1024)

    def run(self, circuits, **options):
        raise NotImplementedError


@pytest.mark.usefixtures("undrawn_reports")
def test_another_vendors_device_is_refused_and_the_advice_rehearses_it(tmp_path):
    signal, device = {"quantity": "sx_angle", "qubits": [0], "rounds": 1}, Vendor(name="acme")
    with pytest.raises(calib_hw.InputError, match=r"shots on 'acme'.*AerSimulator.from_backend\(backend\)"):
        calib_hw.run({"signal": signal, "backend": {"name": device}}, tmp_path)
    rehearsal = calib_hw.run(
        {"signal": signal, "backend": {"name": AerSimulator.from_backend(device)}}, tmp_path
    )
    assert rehearsal.complete and rehearsal.summary()["source"] == "simulated"
