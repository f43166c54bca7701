"""Which keyphrases each sentence of a reference text holds."""

from nlg_jax.evaluation.phrases import find_phrase
from planet_jax.examples import Example
from planet_jax.vocabulary import Vocabulary


def outline(example: Example, vocabulary: Vocabulary) -> list[list[int]]:
    """For each sentence, the numbers of its phrases, in the order in which it has them."""
    phrases = list(map(vocabulary.decode, example.source.phrases))

    def in_order(sentence: str) -> list[int]:
        found = [
            (spans[0], at) for at, phrase in enumerate(phrases) if (spans := find_phrase(phrase, sentence))
        ]
        return [at for _, at in sorted(found)]

    return [in_order(vocabulary.decode(sentence)) for sentence in example.sentences]
