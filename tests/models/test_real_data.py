"""Measured sweeps, against what their authors found or programmed."""

import numpy as np
import pytest

from calib_hw import fit, import_counts, load


@pytest.fixture
def read(shared, tmp_path):
    def read(file):
        import_counts(shared / "data" / file, out=tmp_path / "run")
        return load(tmp_path / "run")

    return read


def test_a_zz_fringe_agrees_with_its_authors(read):
    found = fit(read("qibocal-zz-ramsey/counts.csv"), "ramsey")
    frequency = found.parameters["frequency"]
    assert found.ok
    assert abs(frequency.value - 304.83e-6) < frequency.stderr < 1e-6


@pytest.mark.parametrize(
    ("file", "period", "centre"), [("counts.csv", 44.840, 0.462428), ("counts-B3.csv", 44.839, 0.462579)]
)
def test_a_chevron_agrees_with_its_authors(read, file, period, centre):
    found = fit(read(f"qibocal-cz-chevron/{file}"), "chevron")
    assert found.ok
    assert found.parameters["period"].value == pytest.approx(period, rel=0.01)
    assert found.parameters["centre"].value == pytest.approx(centre, abs=0.0005)


def test_atoms_lie_near_their_programmed_detuning_and_their_spread_is_seen(read):
    data = read("quera-ramsey/counts.csv")
    frequency = fit(data, "ramsey").parameters["frequency"]
    atoms = [fit(data.select_shards([atom]), "ramsey").parameters["frequency"].value for atom in range(16)]
    assert frequency.ok
    assert 2 * np.pi * frequency.value == pytest.approx(10.5, rel=0.05)
    assert frequency.low < np.mean(atoms) < frequency.high
    assert frequency.stderr == pytest.approx(np.std(atoms, ddof=1) / 4, rel=0.3)
