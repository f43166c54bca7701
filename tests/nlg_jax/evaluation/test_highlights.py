from nlg_jax.evaluation.highlights import Stretch, split_into_stretches


def test_overlapping_keyphrases_and_plan_words_are_all_marked():
    assert split_into_stretches("New bus lanes help.", ["new bus", "bus lanes"], ["lanes", "he"]) == [
        Stretch("New ", ("new bus",), planned=False),
        Stretch("bus", ("new bus", "bus lanes"), planned=False),
        Stretch(" ", ("bus lanes",), planned=False),
        Stretch("lanes", ("bus lanes",), planned=True),
        Stretch(" help.", (), planned=False),
    ]
