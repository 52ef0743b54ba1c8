import pytest

from qgnn.errors import InputError
from qgnn.studies.sweep.spec import Sweep, load_sweep, parse_overrides


def load(tmp_path, text, overrides=None):
    (tmp_path / "sweep.yaml").write_text(text)
    return load_sweep(tmp_path / "sweep.yaml", overrides)


def test_grids_are_united_in_order_and_exponents_are_numbers(tmp_path):
    sweep = load(tmp_path, "base: diabetes\nset: {c: 1e-2}\ngrid: [{a: [0, 1e-3], b: [x, z]}, {a: [5]}]")
    assert sweep.settings == {"c": 0.01}
    assert [tuple(point.values()) for point in sweep.points()] == [
        (0, "x"),
        (0, "z"),
        (1e-3, "x"),
        (1e-3, "z"),
        (5,),
    ]


def test_a_base_file_is_found_beside_the_sweep(tmp_path):
    (tmp_path / "mine.yaml").touch()
    assert load(tmp_path, "base: mine.yaml\ngrid: {a: [1]}").base == tmp_path / "mine.yaml"


def test_overrides_replace_axes_or_fix_settings(tmp_path):
    overrides = parse_overrides(["--a=[3, 1e-4]", "--b", "7", "--c=my file.csv"])
    sweep = load(tmp_path, "base: diabetes\ngrid: {a: [1], b: [1, 2]}", overrides)
    assert list(sweep.points()) == [{"a": 3, "b": 7}, {"a": 1e-4, "b": 7}]
    assert sweep.settings["c"] == "my file.csv"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: diabetes\ngird: {a: [1]}", "found base, gird"),
        ("base: diabetes\ngrid: {a: 1}", "a needs a list"),
        ("base: diabetes\ngrid: {a: []}", "a needs a list"),
        ("base: diabetes\ngrid:", "grid must be a mapping"),
        ("base: [diabetes\n", "not valid YAML"),
        ("", "must have the keys"),
    ],
)
def test_bad_files_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_a_huge_grid_is_refused_without_listing_it():
    with pytest.raises(InputError, match="at most 100,000"):
        Sweep("diabetes", {}, [dict.fromkeys("abcdef", range(100))])


def test_an_unknown_name_lists_the_bundled_sweeps():
    with pytest.raises(InputError, match="fig1"):
        load_sweep("no-such-sweep")


def test_a_list_for_a_single_value_is_a_new_axis(tmp_path):
    axes = {"model.noise.scale": [0, 2], "trainer.max_epochs": [1, 3]}
    fixed = {"model.noise.readout_error": [0.1, 0.2], "gap.epochs": [1, 2]}
    flags = parse_overrides([f"--{key}={values}" for key, values in (axes | fixed).items()])
    sweep = load(tmp_path, "base: diabetes\ngrid: {model.seed: [0]}", flags)
    assert sweep.grids == [{"model.seed": [0], **axes}] and sweep.settings == fixed
