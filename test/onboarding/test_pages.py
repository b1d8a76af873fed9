"""The HTML reports."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from onboarding_parts import ROOT

from lqbr_control.cli.main import main
from lqbr_control.cli.page.chart import Series, chart
from lqbr_control.cli.page.optimization import write_optimization_page
from lqbr_control.config import schema
from lqbr_control.messages.recording import Recording
from lqbr_control.models.robot import Robot
from lqbr_control.optimize.gradient.objective import Trajectories
from lqbr_control.optimize.gradient.optimizer import Solution
from lqbr_control.policies.catalog import build_structure
from lqbr_control.policies.policy import Policy
from lqbr_control.policies.recipe import Recipe
from lqbr_control.status import Status


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(Path(path).read_text("utf-8"))
        assert self.tags.count("script") == 1
        assert not {"src", "href"} & {key for key, _ in self.attributes}
        assert not any(re.search("nan|inf", value) for value in self.values("d"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)

    def values(self, name):
        return [value for key, value in self.attributes if key == name]

    @property
    def motion(self):
        return json.loads(*self.values("data-motion"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    base = tmp_path_factory.mktemp("pages") / "run"
    assert main(["simulate", "cartpole", f"--record={base}.npz", f"--report={base}.html"]) == 0
    return base


def test_a_simulation_shows_the_swing_up(run):
    page = Page(f"{run}.html")
    assert {"Tracking", "Effort", "Estimates", "Solver and timing", "Gains"} <= set(page.texts)
    assert any(text.startswith("Settled after") for text in page.texts)
    tip = np.reshape(page.motion["frames"], (len(page.motion["frames"]), -1, 3))
    tip = tip[[0, -1], page.motion["traced"]]
    np.testing.assert_allclose(tip, [[0, 0, 0.2], [0, 0, 1.2]], atol=0.01)


@pytest.mark.parametrize("rows", [1, 2000])
def test_a_fault_dump_has_a_page_in_which_users_text_stays_text(lqbr, run, rows):
    whole, name = Recording.load(f"{run}.npz"), "</script><img>"
    reports = whole.tracks["reports"].select(slice(rows))
    reports.time[:] += 1.8e9
    config = schema.changed(whole.config, {"robot.joints": ["slider", name]})
    description = re.sub('"(cart)?pole"', '"&lt;/script>&lt;img>"', whole.description)
    Recording(config, description, [name], {"reports": reports}).save("dump.npz")
    assert lqbr("report", "dump.npz", "--json").json == {"page": "dump.html", "faults": [name]}
    page = Page("dump.html")
    assert "img" not in page.tags and {name, f"{name} (rad)", "1 fault"} <= set(page.texts)
    assert page.motion["start"] == 0 and page.motion["goal"] is None


def with_fields(records, **changes):
    """The structured array with these fields replaced, added or, for None, left out."""
    fields = {name: records[name] for name in records.dtype.names} | changes
    fields = {name: values for name, values in sorted(fields.items()) if values is not None}
    changed = np.zeros(len(records), [(name, float, a.shape[1:]) for name, a in fields.items()])
    for name, values in fields.items():
        changed[name] = values
    return changed


def save_with_reports(run, path, change):
    with np.load(f"{run}.npz") as stored:
        np.savez(path, header=stored["header"], reports=change(stored["reports"]))


def test_a_recording_is_read_by_name_whatever_fields_were_added_before_or_since(run, tmp_path):
    path = tmp_path / "other.npz"
    save_with_reports(run, path, lambda r: with_fields(r, load=None, later=r["velocity"]))
    expected = Recording.load(f"{run}.npz").tracks["reports"]
    expected["load"][:] = 0
    np.testing.assert_array_equal(Recording.load(path).tracks["reports"].rows, expected.rows)


def test_numpy_alone_reads_a_recording_by_its_field_names(run):
    with np.load(f"{run}.npz") as stored:
        truth, solves = stored["truth"], stored["solves"]
        np.testing.assert_allclose(stored["reports"]["position"], truth["position"], atol=0.02)
    np.testing.assert_allclose(np.diff(truth["time"], axis=0), 0.001)
    assert np.cos(truth["position"][[0, -1], 1]) == pytest.approx([-1, 1], abs=1e-3)
    assert solves["iterations"].min() >= 1 and set(solves["status"].flat) <= set(Status)


DAMAGE = {
    "is empty": lambda reports: reports[:0],
    "do not fit": lambda reports: with_fields(reports, position=reports["position"][:, :-1]),
    "have no velocity": lambda reports: with_fields(reports, velocity=None),
    "not rows": lambda reports: reports["position"],
    "not rows of a time": lambda reports: with_fields(reports, time=np.nan * reports["time"]),
    "unknown mode": lambda reports: with_fields(reports, mode=reports["mode"] + 99),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_recording_exits_2(lqbr, run, cause):
    save_with_reports(run, "bad.npz", DAMAGE[cause])
    result = lqbr("report", "bad.npz")
    assert result.code == 2 and cause in result.err


def test_another_file_is_not_a_recording(lqbr, run):
    np.savez("arrays.npz", A=np.eye(2))
    Path("cut.npz").write_bytes(Path(f"{run}.npz").read_bytes()[:999])
    for path in ("arrays.npz", "cut.npz", "absent.npz", f"{run}.html"):
        result = lqbr("report", path)
        assert result.code == 2 and "is not a recording" in result.err


@pytest.mark.parametrize("time", [{}, {"dt": 0.1}])
def test_a_design_shows_its_gain(lqbr, time):
    Path("plant.json").write_text(json.dumps({"A": 1, "B": 1, "Q": 1, "R": 1} | time))
    gain = lqbr("design", "plant.json", "--report", "design.html", "--json").json["K"][0][0]
    assert {f"{gain:.4g}", "Poles", "From state 0"} <= set(Page("design.html").texts)


def test_an_optimization_shows_its_descent_and_rollouts(tmp_path):
    robot = Robot.from_urdf(ROOT / "urdf/cartpole.urdf", actuated=["slider"])
    structure = build_structure(robot, 0.02, Recipe("linear"))
    policy = Policy(structure, np.full((1, structure.block.numel()), 7.5), 0.02)
    rollouts = Trajectories(np.zeros((3, 51, 4)), np.zeros((3, 50, 1)), np.zeros(3))
    solution = Solution(policy, 2.25, Status.CONVERGED, 2)
    write_optimization_page(tmp_path / "a.html", robot, solution, [np.inf, 3, 2.25], rollouts)
    page = Page(tmp_path / "a.html")
    assert {"converged", "2.25", "7.5", "Positions", "Efforts"} <= set(page.texts)
    assert page.motion["end"] == pytest.approx(1.0)


def test_a_long_signal_is_thinned_without_losing_a_spike():
    signal = np.zeros(500_000)
    signal[123_457] = 1000
    svg = chart("effort", "time", [Series("", np.arange(len(signal)), signal)])
    assert len(svg) < 20_000 and ">1000</text>" in svg
