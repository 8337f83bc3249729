import math

import pytest

from calib_hw.errors import InputError
from calib_hw.job_file.job import read_job

CLEAN = """\
[sensor]
probe = "twin_fock"
qubits = 4

[grid]
stop = "pi/2"
shots = 10_000

[backend]
name = "fake_torino"

[estimator]
method = "mle"
"""


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "job.toml").write_bytes(text.encode(encoding))
    return read_job(path).tables


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "# A title\n\n\n" + CLEAN,
        CLEAN.upper().replace("TWIN_FOCK", "twin_fock"),
        CLEAN.replace("10_000", "1e4"),
        CLEAN.replace('"pi/2"', '"90 deg"'),
    ],
)
def test_a_job_as_people_type_it_reads_like_the_clean_one(tmp_path, typed):
    assert read(tmp_path, typed) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("shots", "shotz", "grid: The key 'shotz' is unknown; did you mean 'shots'"),
        ("[backend]", "[backed]", "did you mean 'backend'"),
        ("10_000", "0", "grid.shots: The value should be greater than 0, not 0"),
        ("10_000", "true", "'shots' is no switch"),
        ("10_000", "10,000", "in 'shots = 10,000'; .* no comma"),
        ('"pi/2"', "pi/2", "in 'stop = pi/2'; .* quotes"),
        ('"pi/2"', "\"__import__('os')\"", "grid.stop: .* is not an angle"),
        ('"mle"', '"svm"', "estimator.method: .*'mlp'.*not 'svm'"),
        ('probe = "twin_fock"', "", "sensor.probe: This is missing"),
        ('"fake_torino"', '"ibm_fez"', "max_qpu_seconds is required"),
        ("shots = 10_000", "theta = [0, 1, 2]", "'stop' has no use"),
        ("[grid]\nstop", "[fisher]\nat", "has no sweep to learn from"),
    ],
)
def test_a_mistake_is_named_in_one_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(tmp_path, CLEAN.replace(old, new))
    assert "job.toml" in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        read(tmp_path, CLEAN, "utf-16")


def test_a_grid_takes_the_ends_it_lacks_from_the_probe():
    grid = read_job({"sensor": {"probe": "qubit"}, "grid": {"start": 1, "points": 3}}).tables.sweep
    values = [setting.values[0] for setting in grid.settings("sensor", (0, math.pi))]
    assert values == pytest.approx([1, (1 + math.pi) / 2, math.pi])
    with pytest.raises(InputError, match="no default range"):
        grid.settings("sensor", None)


def test_a_prior_shares_out_the_same_shots():
    fields = {"points": 21, "shots": 100, "prior": {"kind": "gaussian", "mean": 1, "width": 0.2}}
    settings = read_job({"sensor": {"probe": "qubit"}, "grid": fields}).tables.sweep.settings(
        "sensor", (0, 2)
    )
    assert sum(setting.shots for setting in settings) == 2100
    assert max(settings, key=lambda setting: setting.shots).values == pytest.approx((1.0,))
