"""Measured sweeps, against what their authors found or programmed."""

import numpy as np
import pandas as pd
import pytest

from calib_hw import Dataset, fit, import_counts, load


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
    assert abs(found.parameters["centre"].value - centre) < found.parameters["centre"].stderr < 0.0005


def test_atoms_lie_near_their_programmed_detuning_and_their_spread_is_seen(read):
    data = read("quera-ramsey/counts.csv")
    frequency = fit(data, "ramsey").parameters["frequency"]
    atoms = [fit(data.select_shards([atom]), "ramsey").parameters["frequency"].value for atom in range(16)]
    assert frequency.ok
    assert 2 * np.pi * frequency.value == pytest.approx(10.5, rel=0.05)
    assert frequency.low < np.mean(atoms) < frequency.high
    assert frequency.stderr == pytest.approx(np.std(atoms, ddof=1) / 4, rel=0.3)


@pytest.mark.parametrize("qubit", range(4))
@pytest.mark.parametrize(("name", "model"), [("T1", "t1"), ("T2", "ramsey")])
def test_lifetimes_on_an_ibm_device_agree_with_their_author(shared, name, model, qubit):
    folder = shared / "data" / "ibm-marrakesh-t1-ramsey"
    sweep = pd.read_csv(folder / f"ibm_marrakesh_q{qubit}_{name.lower()}.csv")
    # The last number of two files is cut short, so the counts are rounded.
    ones = np.rint(1024 * sweep["p1"]).astype(int)
    data = Dataset.from_counts(sweep["delay_us"], np.column_stack([1024 - ones, ones]), name="delay")
    lifetime = fit(data, model).parameters["decay_time"]
    authors = pd.read_csv(folder / "ibm_marrakesh_4qubit_summary.csv")[f"{name}_measured_us"][qubit]
    assert lifetime.ok
    assert abs(lifetime.value - authors) < lifetime.stderr
