import numpy as np

import calib_hw


def test_a_drifting_import_with_hostile_labels_is_reported_as_text(tmp_path):
    rng, rows = np.random.default_rng(0), ["<b>$t_$ (us),outcome,count,repeat"]
    for repeat in range(6):
        for time in np.linspace(0.3, 2.8, 12):
            up = rng.binomial(2000, np.sin((time + 0.1 * (repeat >= 4)) / 2) ** 2)
            rows += [f"{time},<script>$x^$,{up},{repeat}", f"{time},down,{2000 - up},{repeat}"]
    (tmp_path / "sweep.csv").write_text("\n".join(rows))
    calib_hw.import_counts([tmp_path / "sweep.csv"], tmp_path / "run")
    result = calib_hw.replay(tmp_path / "run")

    page = (tmp_path / "run/report.html").read_text()
    assert "<script" not in page
    assert "reads &lt;b&gt;$t_$ to" in page
    verdict = " ".join(result.verdict)
    assert "The largest change comes with shard 4" in verdict
    assert "No comparison with the standard quantum limit" in verdict
    assert "imulated" not in page.split("<h2>")[0]


def test_figures_are_one_call_away_in_a_notebook():
    theta = np.linspace(0.2, 3, 10)
    ones = np.random.default_rng(1).binomial(500, np.sin(theta / 2) ** 2)
    data = calib_hw.Dataset.from_counts(theta, np.c_[500 - ones, ones])
    figures = calib_hw.figures(data, calib_hw.calibrate(data, "mle"))
    assert list(figures) == ["response", "fisher", "error_by_shots", "accuracy_by_angle", "accuracy_by_shots"]
    assert figures["fisher"]._repr_png_().startswith(b"\x89PNG")
