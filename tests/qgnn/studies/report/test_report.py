import base64
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv, to_rgb

import qgnn
from qgnn.errors import InputError
from qgnn.studies.report import style
from qgnn.studies.report.build import MOST_FACETS, compose_report, write_report
from qgnn.studies.report.page import Notice, Picture, Table
from qgnn.tasks import Regression
from tests.qgnn.studies.synthetic import BETA, CHANNEL, RATES, SEED, SIGMA, runs_of, summary_of, write_sweep

RIDGE = {"name": "Ridge", "setting": "alpha 1", "train_mse": 0.125, "test_mse": 0.25, "grid": {}}


def blocks_of(kind, runs, **options):
    lead, sections = compose_report(runs, **options)
    blocks = [*lead, *(block for _, own in sections for block in own)]
    return [block for block in blocks if isinstance(block, kind)]


def draw(runs, **options):
    pictures = blocks_of(Picture, runs, **options)
    return {picture.name: style.compose(picture.panels, picture.columns) for picture in pictures}


def labels_of(figure):
    return [text.get_text() for legend in figure.legends for text in legend.texts]


def only(*names):
    return lambda settings: {name: summary_of(settings)[name] for name in names}


def test_the_command_writes_a_self_contained_page_and_figures_without_torch(tmp_path):
    runs = runs_of({BETA: RATES, SEED: [0, 1]}, only("test_mse", "d_eff"))
    write_sweep(tmp_path, runs, missing=3, controls=[RIDGE])
    script = "import sys; from qgnn.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, "report", tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert str(tmp_path / "report.html") in done.stdout

    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    embedded = [
        base64.b64decode(source.removeprefix("data:image/png;base64,"))
        for source in re.findall('src="(.*?)"', html)
    ]
    assert embedded == [
        (tmp_path / "figures" / f"{name}.png").read_bytes() for name in ("errors", "complexity")
    ]
    assert (tmp_path / "figures" / "errors.pdf").read_bytes().startswith(b"%PDF")
    for expected in ("unfinished runs: 3", "qgnn tune", "<td>Ridge</td>", "<td>0.02</td>", "<td>24</td>"):
        assert expected in html


def test_a_folder_without_results_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a sweep's folder"):
        write_report(tmp_path)
    with pytest.raises(InputError, match="no finished run"):
        write_report(write_sweep(tmp_path, [], missing=2))


def test_figures_have_units_a_place_for_zero_and_the_channels_colours():
    runs = runs_of({CHANNEL: ["phase_damping", "depolarizing"], BETA: RATES, SEED: [0, 1]})
    figures = draw(runs, controls=[RIDGE])
    panels = [ax for figure in figures.values() for ax in figure.axes if ax.get_title("left")]
    assert {bool(ax.get_xlabel() and ax.get_ylabel()) for ax in panels} == {True}
    (gammas,) = figures["gradients"].axes[0].images
    assert list(gammas.get_array()[3]) == pytest.approx(
        summary_of({CHANNEL: "phase_damping", BETA: 0.02})["gamma"]
    )
    ax = figures["errors"].axes[1]
    assert (ax.get_ylabel(), ax.get_xscale()) == ("Test MSE (eV²)", "symlog")
    assert ax.get_xlim()[0] < 0
    assert ax.get_xticklabels()[0].get_text() == "0"
    lines = {line.get_label(): line for line in ax.lines}
    assert lines["depolarizing"].get_color().upper() == "#0072B2"
    assert lines["phase damping"].get_color().upper() == "#CC79A7"
    expected = [1.01 * summary_of({CHANNEL: "depolarizing", BETA: beta})["test_mse"] for beta in RATES]
    assert list(lines["depolarizing"].get_ydata()) == pytest.approx(expected)
    assert list(lines["Ridge"].get_ydata()) == [0.25, 0.25]
    assert "s₂(β, 126)" in labels_of(figures["errors"])


USUAL = {"errors", "complexity", "gradients"}


@pytest.mark.parametrize(
    ("grid", "summarise", "expected"),
    [
        ({BETA: [0.1]}, summary_of, USUAL),
        ({BETA: [0.01, 0.1]}, summary_of, USUAL),
        ({SIGMA: [0, 0.01, 0.1]}, summary_of, USUAL),
        ({"model.noise.readout_error": [0, 0.01, 0.1]}, summary_of, USUAL),
        ({"model.noise.scale": [0, 1, 2], SIGMA: [0, 0.1]}, summary_of, USUAL | {"programming"}),
        ({"data.n_train": [80, 160], SEED: [0, 1]}, summary_of, USUAL),
        ({CHANNEL: ["bit_flip", "depolarizing"]}, summary_of, USUAL),
        (
            {BETA: RATES, "gap.epochs": [[100, 200]]},
            only("test_mse", "history", "epochs"),
            {"errors", "epochs"},
        ),
        ({BETA: RATES, SIGMA: [0, 0.25, 0.5]}, only("test_mse"), {"errors", "programming"}),
        ({BETA: RATES, SIGMA: [0, 0.1]}, only("train_mse"), {"errors"}),
        ({BETA: RATES}, lambda settings: {"format": 1}, set()),
        ({BETA: RATES}, lambda settings: {"test_mse": float("inf") if settings[BETA] else 1.0}, {"errors"}),
        (
            {BETA: RATES[:3], SIGMA: [0, 0.1], SEED: [0, 1]},
            lambda settings: (
                summary_of(settings) if settings[BETA] or settings[SIGMA] * settings[SEED] else None
            ),
            USUAL | {"programming"},
        ),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_report_shows_what_the_grid_and_the_measurements_allow(grid, summarise, expected):
    assert set(draw(runs_of(grid, summarise))) == expected


def said(runs, **options):
    return " ".join(notice.text for notice in blocks_of(Notice, runs, **options))


def test_the_headline_names_the_controls_that_do_as_well_or_better():
    runs = runs_of({BETA: [0, 0.1]}, lambda given: {"test_mse": 0.4 - given[BETA]})
    assert "Controls are missing" in said(runs)
    for score, words in {
        0.25: "Controls that do better: Ridge (0.25)",
        0.3: "As good: Ridge",
        0.35: "No control does",
    }.items():
        text = said(runs, controls=[RIDGE | {"test_mse": score}])
        assert f"0.3, at β = 0.1, against 0.4 at β = 0, from a single seed. {words}" in text


def test_a_gain_within_the_seeds_spread_is_called_so_and_few_seeds_give_no_interval():
    def scores(given):
        return {"test_mse": 1 + given[BETA] * (-3, 2)[given[SEED] % 2]}

    for seeds, has_interval in ((2, False), (6, True)):
        runs = runs_of({BETA: [0, 0.1], SEED: range(seeds)}, scores)
        assert "the seeds alone could make" in said(runs)
        table = blocks_of(Table, runs)[0]
        assert ("95% interval" in table.columns) == has_interval
        assert ("±" in str(table.rows[0][table.columns.index("Better by")])) == has_interval


def test_a_gain_of_three_standard_errors_is_clear_from_six_seeds_but_not_from_three():
    for drops, is_clear in (((1, 2, 3), False), ((0, 0, 1, 1, 2, 1.5), True)):
        grid = {BETA: [0, 0.1], SEED: range(len(drops))}
        runs = runs_of(grid, lambda given, drops=drops: {"test_mse": 1 - given[BETA] * drops[given[SEED]]})
        assert ("the seeds alone could make" not in said(runs)) == is_clear


def test_the_headline_names_a_control_that_has_no_score():
    runs = runs_of({BETA: [0, 0.1]}, lambda given: {"test_mse": 0.4 - given[BETA]})
    absent = {"name": "SVM", "setting": "too slow", "test_mse": None, "grid": {}}
    text = said(runs, controls=[RIDGE | {"test_mse": 0.35}, absent])
    assert text.count("Left out") == 1 and "Left out of the comparison: SVM (too slow)." in text


def test_each_curve_meets_the_controls_of_its_own_data():
    size, split = "data.n_train", "data.split_seed"
    runs = runs_of({size: [80, 160], split: [0, 1], BETA: [0, 0.1]}, lambda given: {"test_mse": 1.0})
    controls = [
        RIDGE | {"test_mse": 100 / n + k / 4, "grid": {size: n, split: k}} for n in (80, 160) for k in (0, 1)
    ]
    small, large, *_ = (notice.text for notice in blocks_of(Notice, runs, controls=controls))
    assert small.endswith("No control does as well.") and large.endswith(
        "Controls that do better: Ridge (0.75)."
    )
    lines = [list(line.get_ydata()) for line in draw(runs, controls=controls)["errors"].axes[0].lines]
    assert [1.375, 1.375] in lines and [0.75, 0.75] in lines
    assert [row[-1] for row in blocks_of(Table, runs, controls=controls)[1].rows] == [1.375, 0.75]


def test_the_controls_of_the_first_release_are_read_and_figures_come_as_objects(tmp_path):
    old = {"name": "Ridge", "setting": "", "cv_mse": None, "test_mse": 0.25, "data": {}}
    write_sweep(tmp_path, runs_of({BETA: RATES, "gap.epochs": [[100, 200]]}), controls=[old])
    figures = qgnn.report_figures(tmp_path)
    assert "Ridge" in labels_of(figures["errors"]) and not (tmp_path / "figures").exists()
    assert figures["errors"]._repr_png_().startswith(b"\x89PNG")
    epochs = [line.get_color() for line in figures["epochs"].axes[0].lines if "epoch" in line.get_label()]
    hues = sorted(rgb_to_hsv(to_rgb(colour))[0] for colour in epochs)
    assert len(hues) == 3 and min(np.diff(hues)) > 0.1


def test_the_map_holds_the_mean_test_error():
    runs = runs_of(
        {BETA: [0.1, 0], SIGMA: [0.5, 0]}, lambda given: {"test_mse": given[BETA] + 10 * given[SIGMA]}
    )
    (mesh,) = draw(runs)["programming"].axes[0].collections
    assert mesh.get_array().tolist() == [[0, 0.1], [5, 5.1]]


def test_other_noise_gets_no_theory():
    runs = runs_of({BETA: RATES, "model.noise": [{"readout_error": 0.05}]})
    figures = draw(runs)
    assert not any("s₂" in label for label in labels_of(figures["errors"]))
    assert not any("s₂" in ax.get_xlabel() for ax in figures["complexity"].axes)
    assert not any("g_eff" in table.columns for table in blocks_of(Table, runs))
    assert any("no theory curves" in notice.text for notice in blocks_of(Notice, runs))


def test_many_curves_become_a_bounded_number_of_facets():
    grid = {"optimizer.lr": list(range(20)), CHANNEL: ["bit_flip", "depolarizing"], BETA: [0, 0.1]}
    runs = runs_of(grid, only("test_mse"))
    pictures = blocks_of(Picture, runs)
    assert len({picture.name for picture in pictures}) == MOST_FACETS
    assert pictures[1].caption.startswith("lr = 1.")
    assert labels_of(style.compose(pictures[1].panels, 1))[:2] == ["bit flip", "depolarizing"]
    assert len(blocks_of(Table, runs)[0].rows) == 40
    assert any("of 20 groups" in notice.text for notice in blocks_of(Notice, runs))


@pytest.mark.filterwarnings("error")
def test_users_text_stays_text(tmp_path):
    values = ['"><script>alert(1)</script>', r"$\nonsense{$ {{ 7 * 7 }}", "../../up\n\x00量子" + "long" * 100]
    grid = {"_<b>key$x^$": values, "model.<i>name": ["$\\bad$", "<u>", "c", "d"]}
    runs = runs_of(grid, lambda settings: {"test_mse": 1.0, "target_unit": "$\\bad$<u>"})
    page = write_report(write_sweep(tmp_path / "<b>", runs, controls=[RIDGE | {"name": values[0]}]))

    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(page.read_text(encoding="utf-8"))
    assert not tags & {"script", "b", "i", "u"}
    assert all(value in "\n".join(texts) for value in values)
    assert {path.name for path in tmp_path.rglob("*.p[nd][gf]")} == {"errors.png", "errors.pdf"}
    assert len(labels_of(draw(runs)["errors"])) == len(values) + 1


def test_the_headline_says_what_noise_remains_and_that_one_seed_decided():
    def rising(given):
        return {"test_mse": 1 + given[BETA]}

    assert ": noise does not help, from a single seed. The" in said(runs_of({BETA: [0, 0.1]}, rising))
    grid = {BETA: [0, 0.1], SEED: [0, 1], "model.noise.calibration": [{"name": "chip"}]}
    assert "more noise does not help. At β = 0, the device's noise remains." in said(runs_of(grid, rising))


def test_targets_of_different_units_are_not_averaged():
    scoring = Regression(("mass", "age")).scoring
    summary = {f"test_{metric.name}": 2.0 for metric in scoring.metrics} | {"scoring": scoring.as_dict()}
    text = said(runs_of({BETA: [0]}, lambda _: summary))
    assert "RMSE of mass 2" in text and "MAE of age 2" in text and "RMSE 2" not in text


def test_a_g_eff_at_its_bound_is_flagged():
    tables = blocks_of(Table, runs_of({BETA: RATES}, lambda _: {"d_eff": 5.0}))
    assert any("g_eff at its bound" in table.columns for table in tables)
    assert not any(
        "g_eff at its bound" in table.columns for table in blocks_of(Table, runs_of({BETA: RATES}))
    )
