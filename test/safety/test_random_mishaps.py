"""A seeded sample of the cases in mishaps.py."""

from mishaps import broken, run_cases


def test_the_arm_stays_slow_near_and_gentle_whatever_happens(arm_name):
    results = list(run_cases(range(12), [arm_name]))
    assert len({mishap for mishap, _, _ in results}) > 5
    assert not [(broken(figures), story) for _, figures, story in results if broken(figures)]
