from xml.etree import ElementTree

from nlg_jax.evaluation.loss_curves import TRAINING_COLOUR, VALIDATION_COLOUR, draw_loss_curves


def count_points(svg, colour):
    markers = ElementTree.fromstring(svg).findall(".//{*}use")
    return sum(colour in marker.get("style", "") for marker in markers)


def test_each_term_gets_a_curve_with_its_own_validation_points():
    curves = draw_loss_curves(
        [
            {"step": 0, "validation_loss": 5.0},
            {"step": 1, "bow_loss": 2.0, "loss": 4.0, "learning_rate": 0.1},
            {"step": 2, "bow_loss": float("nan"), "loss": 3.0},
            {"step": 3, "bow_loss": 1.0, "loss": 2.0, "validation_loss": 3.0, "validation_bow_loss": 1.5},
        ]
    )
    points = {term: count_points(svg, VALIDATION_COLOUR) for term, svg in curves.items()}
    assert points == {"loss": 2, "bow_loss": 1}


def test_a_single_step_is_visible():
    assert count_points(draw_loss_curves([{"step": 1, "loss": 4.0}])["loss"], TRAINING_COLOUR) == 1
