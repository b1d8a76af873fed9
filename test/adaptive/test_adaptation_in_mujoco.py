"""Short, seeded versions of the robustness benchmark."""

import numpy as np
import pytest
from adaptive_cases import WEIGHING, two_links

from benchmarks import encoders, payload, swing_up
from lqbr_control.config import schema
from lqbr_control.workflows.lockstep import Lockstep

pytestmark = pytest.mark.long


def test_the_arm_weighs_its_payload_tracks_as_if_told_and_survives_the_drop():
    ours = payload.follow_path(payload.arm({}), payload.END)
    told = payload.follow_path(payload.arm(payload.TOLD | payload.CERTAIN), payload.DROP)
    window = payload.PICK + 1, payload.DROP
    assert ours.max_mass_error(*window, payload.MASS) < 0.05 * payload.MASS
    assert ours.error(*window) < 2 * told.error(*window)
    assert ours.max_mass_error(payload.DROP + 1, payload.END, 0.0) < 0.05
    assert ours.error(payload.DROP + 1, payload.END) < 0.001
    assert ours.usage.max() < 1 and not ours.faults


def test_the_estimate_does_not_drift_at_rest():
    assert payload.drift_at_rest(5) < 0.001


def test_doubting_a_correct_model_costs_little():
    assert payload.price_of_adapting(3) < 0.05


@pytest.mark.parametrize("plant", swing_up.plants(3, seed=7))
def test_unseen_cartpoles_swing_up(plant):
    assert swing_up.swings_up(plant, {})


def test_the_estimator_halves_the_velocity_error_of_the_best_low_pass():
    assert encoders.cartpole()["worst_ratio"] < 0.5


@pytest.mark.parametrize("method", ["recursive", "bank"])
def test_a_payload_is_weighed_through_lost_messages_and_after_a_push(method):
    rough = {"simulation.drop_rate": 0.1, "simulation.position_noise": 5e-5}
    push = {"simulation.push": [6, -6], "simulation.push_times": [0.4, 0.41]}
    loop = two_links(WEIGHING | rough | push | {"adaptation.method": method})
    assert loop.run().succeeded
    assert loop.planner.estimates["payload_mass"] == pytest.approx(1.0, rel=0.05)


def test_saturation_does_not_bias_the_estimate():
    loop = two_links(WEIGHING | {"limits.effort": [14, 20], "controller.tracking_error": 10})
    assert loop.run(1.0).max_effort[0] == 14
    assert loop.planner.estimates["payload_mass"] == pytest.approx(1.0, rel=0.03)


def test_an_estimate_stays_in_its_range():
    loop = two_links(WEIGHING | {"simulation.payload_mass": 2.3})
    assert loop.run().settled
    assert loop.planner.estimates["payload_mass"] == pytest.approx(2.0, abs=1e-9)


def test_one_wild_reading_changes_nothing():
    loop = two_links(WEIGHING)
    loop.run(0.5)
    before, read = loop.planner.estimates, loop.plant.read
    reading = read()
    loop.plant.read = lambda: reading._replace(positions=reading.positions + 0.02)
    loop.step()
    loop.plant.read = read
    masses = [(loop.run(0.01), loop.planner.estimates["payload_mass"])[1] for _ in range(20)]
    np.testing.assert_allclose(masses, before["payload_mass"], rtol=0.02)
    assert loop.planner.estimates["windows_rejected"] > before["windows_rejected"]


def test_estimates_reach_the_controller_and_can_be_frozen_saved_and_reset():
    loop = two_links(WEIGHING | {"simulation.payload_times": [0, 1.0]})
    loop.run(0.8)
    loop.control.set({"adaptation.frozen": True})
    loop.run(0.7)
    saved = schema.changed(loop.control.config, loop.planner.estimated_settings())
    assert saved.robot.payload_mass == pytest.approx(1.0, rel=0.02)
    place = loop.plant.robot.dynamics.parameters.span("payload_mass")
    assert loop.estimator.parameters[place] == saved.robot.payload_mass
    assert loop.controller.parameters[place] == saved.robot.payload_mass
    loop.planner.reset_estimates()
    assert loop.planner.estimates["payload_mass"] == 0.0
    assert loop.planner.estimates["uncertainty_left"] == pytest.approx([1.0])


def test_a_drive_that_adds_gravity_is_not_credited_with_the_payload():
    changes = {"robot.adds_gravity": True, "robot.payload_mass": 1.0, "goal.position": [2.2, 0.3]}
    loop = two_links(changes | {"estimator.disturbance_bandwidth": 0})
    verdict = loop.run(1.0)
    np.testing.assert_allclose(verdict.final_position, [2.2, 0.3], atol=0.002)


def test_the_spread_of_models_shrinks_with_the_uncertainty():
    loop: Lockstep = two_links(WEIGHING | {"mpc.models": 4, "robot.payload_mass": 1.0})
    adaptation = loop.planner.adaptation
    place = loop.plant.robot.dynamics.parameters.span("payload_mass")
    assert adaptation.models_about(adaptation.model)[:, place].std() == pytest.approx(2 / 12**0.5)
    loop.run(1.0)
    assert adaptation.models_about(adaptation.model)[:, place].std() < 0.02
