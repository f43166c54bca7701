import numpy as np
import pytest

from nlg_jax.evaluation.significance import estimate, resampling_weights
from nlg_jax.evaluation.tallies import Tally, from_json, to_json
from nlg_jax.evaluation.text_metrics import score_texts

RNG = np.random.default_rng(0)
HARDNESS = RNG.normal(50, 10, 400)


def estimates(direction=1, groups=range(400), **systems):
    tallies = {name: [Tally.mean(values)] for name, values in systems.items()}
    return estimate(tallies, next(iter(systems)), resampling_weights(groups), direction)


def test_an_interval_is_two_standard_errors_each_way_and_counts_a_group_once():
    low, high = estimates(a=HARDNESS)["a"].interval
    assert (high - low, (high + low) / 2) == pytest.approx(
        (3.92 * HARDNESS.std() / 20, HARDNESS.mean()), rel=0.1
    )
    low, high = estimates(groups=np.arange(1600) // 4, a=HARDNESS.repeat(4))["a"].interval
    assert high - low == pytest.approx(3.92 * HARDNESS.std() / 20, rel=0.1)


def test_pairing_shows_a_small_steady_lead_that_welch_cannot():
    lead = estimates(a=HARDNESS, b=HARDNESS + RNG.normal(0.3, 0.2, 400))["b"]
    assert 0.25 < lead.difference_interval[0] < lead.difference < lead.difference_interval[1] < 0.35
    assert lead.welch_p > 0.5 and not lead.leads


def test_welch_on_a_worked_example():
    """t = 3 / sqrt(2.5 / 5 + 10 / 5) = 1.897, with 5.88 degrees of freedom."""
    found = estimates(groups=range(5), a=[1, 2, 3, 4, 5], b=[2, 4, 6, 8, 10])
    assert found["b"].welch_p == pytest.approx(0.1075, abs=1e-3)


@pytest.mark.parametrize(("direction", "leaders"), [(1, "cd"), (-1, "a"), (0, "")])
def test_stars_go_to_the_top_group(direction, leaders):
    found = estimates(direction, a=HARDNESS - 9, b=HARDNESS, c=HARDNESS + 9, d=HARDNESS + 9.1)
    assert "".join(name for name, each in found.items() if each.leads) == leaders


def test_a_stored_resample_scores_as_the_repeated_texts_do():
    rows = [
        ("The cat sat on it.", "The cat sat down.", ["cat", "dog"]),
        ("Big dogs bark a lot.", "Dogs bark a lot.", ["dogs"]),
    ]
    tallies = from_json(to_json(score_texts(*zip(*rows, strict=True))))
    resampled = {key: tally.weighted(np.array([[3, 1]]))[0] for key, tally in tallies.items()}
    assert resampled == pytest.approx(score_texts(*zip(*rows[:1] * 3, rows[1], strict=True)))
