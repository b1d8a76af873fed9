"""`lqbr design` on files as their writers save them."""

import argparse
import json

import numpy as np
import pytest
from scipy import io, sparse

from lqbr_control.cli import design
from lqbr_control.errors import ProblemError

CART = {"time": "continuous", "A": [[0, 1], [0, 0]], "B": [0, 1], "Q": [[1, 0], [0, 1]], "R": 1}
TEXT = json.dumps(CART, indent=1)
WRITERS = {
    "plain.json": lambda path: path.write_text(TEXT),
    "windows.JSON": lambda path: path.write_text(TEXT, "utf-8-sig", newline="\r\n"),
    "powershell.json": lambda path: path.write_text(TEXT, "utf-16"),
    "nulls.json": lambda path: path.write_text(json.dumps(CART | {"C": None, "N": [], "x": 1})),
    "rows.mat": lambda path: io.savemat(path, CART | {"N": [], "D": 0, "Ts": 0}),
    "sparse.mat": lambda path: io.savemat(path, CART | {"A": sparse.csc_matrix(np.eye(2, k=1))}),
    "struct.mat": lambda path: io.savemat(path, {"plant": CART}, do_compression=True),
    "plain.npz": lambda path: np.savez(path, **CART, extra=np.array([{}])),
}


def run(path, *options):
    parser = argparse.ArgumentParser()
    design.add_arguments(parser)
    return design.run(parser.parse_args([str(path), *options]))


def saved(folder, problem):
    path = folder / "plant.json"
    path.write_text(json.dumps(problem))
    return path


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_double_integrator_s_gain(tmp_path, name):
    WRITERS[name](tmp_path / name)
    report = run(tmp_path / name)
    np.testing.assert_allclose(report.values["K"], [[1, np.sqrt(3)]])
    assert report.ok and report.values["status"] == "converged" and not report.values["notes"]
    assert "1.732051" in report.text
    json.dumps(report.values, allow_nan=False, default=np.ndarray.tolist)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.json", None, "No such file"),
        ("plant.csv", "1", "name it .json, .mat or .npz"),
        ("cut.json", TEXT[:30], "line 3"),
        ("list.json", "[]", "one object"),
        ("short.json", '{"A": 1, "B": 1, "q": 1}', "has no Q or R.*holds A, B, q"),
        ("twice.json", '{"A": 1, "A": 2}', "A is given twice"),
        ("time.json", json.dumps(CART | {"time": "sampled"}), "time must be"),
        ("direct.json", json.dumps(CART | {"D": 1}), "D is not zero"),
        ("text.mat", TEXT, "Cannot read"),
        ("empty.mat", "", "Cannot read"),
        ("hdf5.mat", "MATLAB 7.3".ljust(124) + "\0\2IM", "-v7"),
        ("text.npz", TEXT, "numpy.savez"),
    ],
)
def test_an_unreadable_file_is_explained(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(ProblemError, match=message):
        run(tmp_path / name)


def test_pickled_arrays_are_refused(tmp_path):
    np.savez(tmp_path / "plant.npz", **CART | {"C": None})
    with pytest.raises(ProblemError, match="save plain arrays"):
        run(tmp_path / "plant.npz")


def test_guesses_are_stated(tmp_path):
    notes = run(saved(tmp_path, CART | {"time": None, "c": [1, 0]})).values["notes"]
    assert "'c' is ignored" in notes[0] and "continuous time" in notes[1]


def test_a_compensator_is_reported_by_its_parts(tmp_path):
    report = run(saved(tmp_path, CART | {"C": [1, 0], "V": 0.01}), "--order", "2")
    assert report.values["compensator"]["A"].shape == (2, 2)
    assert (report.values["poles"][:, 0] < 0).all()


def test_an_unstable_discounted_loop_fails_the_command(tmp_path):
    report = run(saved(tmp_path, {"A": 1, "B": 1, "Q": 1, "R": 100, "discount": 4}))
    assert not report.ok and report.values["status"] == "unstable"
