import numpy as np
import pytest

import calib_hw

pytestmark = pytest.mark.usefixtures("undrawn_reports")


def job(probe, qubits, device="aer"):
    return {
        "sensor": {"probe": probe, "qubits": qubits},
        "grid": {"points": 15, "shots": 2000},
        "backend": {"name": device},
        "estimator": {"method": "mle"},
    }


def test_a_noiseless_ghz_state_of_22_qubits_reaches_the_heisenberg_limit(tmp_path):
    calib_hw.run(job("ghz", 22), tmp_path)
    data = calib_hw.load(tmp_path)
    assert data.ideal_response.fisher == pytest.approx(22**2, rel=1e-4)
    assert data.counts[:, 0] / 2000 == pytest.approx(np.cos(11 * data.theta) ** 2, abs=0.04)


def test_a_noisy_ghz_state_of_16_qubits_has_a_forecast(tmp_path):
    forecast = calib_hw.plan(job("ghz", 16, "fake_fez"), tmp_path)
    [error] = [each.rms_error for each in forecast.accuracy if each.shots == 100]
    heisenberg, standard = 1 / np.sqrt(100 * 16**2), 1 / np.sqrt(100 * 16)
    assert heisenberg < error < standard
    assert not forecast.plan.notes


def test_a_wide_and_deep_circuit_is_refused_before_a_folder_is_made(tmp_path):
    with pytest.raises(calib_hw.InputError, match=r"only if it is shallow .* has 30 qubits"):
        calib_hw.run(job("twin_fock", 30), tmp_path / "run")
    assert not (tmp_path / "run").exists()
