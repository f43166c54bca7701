"""What a record demands of its text, as arrays: opening tokens, phrases, and the sentence of each."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from input_pipeline.packing import pad_rows, round_up
from nlg_jax.decoding.sampler import Sampling
from nlg_jax.errors import UsageError
from planet_jax.examples import Tokens
from planet_jax.vocabulary import Vocabulary

ANYWHERE = FREE = -1  # as a phrase's sentence, and as a forced token
START_NODE = 0
SHORTEST_SENTENCE = 3  # a word, a full stop and [SN]
# A phrase takes a few tokens to lead to it. However much room there is, phrases are due after some time.
LEAD_TOKENS, SENTENCE_TOKENS = 1, 8
SENTENCE_SLACK, TEXT_SLACK = 1.5, 4.0
EDGES_MULTIPLE, PHRASES_MULTIPLE = 256, 32


class Edges(NamedTuple):
    """Each phrase is a small graph, whose paths from START_NODE spell it in several letter cases."""

    token: Any
    origin: Any
    target: Any  # START_NODE only in padding
    phrase: Any
    completes: Any
    is_begun: Any  # whether more than stop words lie before it
    handicap: Any  # in nats, for the lower-case spelling of what is usually a name


class Phrases(NamedTuple):
    sentence: Any
    cost: Any  # in tokens; 0 in padding
    allowance: Any  # the tokens after which it is overdue, from the start of its sentence or of the text


class Demands(NamedTuple):
    forced: Any  # [length]
    edges: Edges
    phrases: Phrases
    sentences: Any  # [1]: how many the text must have, or 0


def opening(prefix: str, vocabulary: Vocabulary) -> Tokens:
    """The prefix as the decoder writes it after the first [SN]. One that ends a sentence opens the next."""
    *sentences, last = vocabulary.sentence_rule.split(*vocabulary.encode([f"{prefix} A"]))
    ends = len(vocabulary.encode(["A"])[0])
    return [*itertools.chain.from_iterable([*each, vocabulary.sn] for each in sentences), *last[:-ends]]


def make_demands(
    record: Mapping[str, Any], cover: bool, vocabulary: Vocabulary, sampling: Sampling
) -> Demands:
    outline, forced = record.get("outline", []), opening(record.get("prefix", ""), vocabulary)
    room, first = sampling.max_tokens - len(forced), forced.count(vocabulary.sn)
    if (forced or outline) and room < (least := SHORTEST_SENTENCE * max(len(outline), 1)):
        raise UsageError(
            f"the prefix and outline of {record['statement']!r:.40} need {len(forced) + least} tokens "
            f"or more, but decode.max_tokens is {sampling.max_tokens}"
        )
    wanted = [(first + number, phrase) for number, phrases in enumerate(outline) for phrase in phrases]
    placed = {phrase.casefold() for _, phrase in wanted}
    wanted += [(ANYWHERE, each) for each in record["keyphrases"] if cover and each.casefold() not in placed]
    # A phrase with a sentence end inside can never stand in one sentence.
    spelt = zip(wanted, vocabulary.encode([phrase for _, phrase in wanted]), strict=True)
    split = vocabulary.sentence_rule.split
    sizes = np.array([len(each) * (at == ANYWHERE or len(split(each)) == 1) for (at, _), each in spelt], int)
    kept = _those_that_fit(sizes, sampling.max_tokens)
    sentence, cost = np.array([wanted[at][0] for at in kept], int), sizes[kept] + LEAD_TOKENS

    needs = np.array([SENTENCE_TOKENS + cost[sentence == first + at].sum() for at in range(len(outline))])
    by_sentence = dict(enumerate(needs * min(SENTENCE_SLACK, room / max(needs.sum(), 1)), first))
    whole = len(forced) + TEXT_SLACK * (SENTENCE_TOKENS + cost.sum())
    return Demands(
        pad_rows([[*[FREE] * len(sampling.prompt), *forced]], (1, sampling.length), FREE)[0],
        _edges([wanted[at][1] for at in kept], vocabulary),
        Phrases(sentence, cost, np.array([by_sentence.get(at, whole) for at in sentence.tolist()], int)),
        np.array([first + len(outline) if outline else 0]),
    )


class DemandRows:
    """Gives the sampler any run of demands, all of one shape."""

    def __init__(self, demands: Sequence[Demands]) -> None:
        self._demands = demands
        edges = round_up(max(len(each.edges.token) for each in demands), EDGES_MULTIPLE)
        phrases = round_up(max(len(each.phrases.cost) for each in demands), PHRASES_MULTIPLE)
        self._widths = Demands(len(demands[0].forced), Edges(*[edges] * 7), Phrases(*[phrases] * 3), 1)

    def __call__(self, indices: range, size: int) -> Demands:
        rows = self._demands[indices.start : indices.stop]
        return jax.tree.map(lambda width, *each: pad_rows(each, (size, width), 0), self._widths, *rows)


def _those_that_fit(sizes: np.ndarray, room: int) -> list[int]:
    kept = []
    for at, size in enumerate(sizes.tolist()):
        if 0 < size <= room:
            kept.append(at)
            room -= size
    return kept


def _edges(phrases: Sequence[str], vocabulary: Vocabulary) -> Edges:
    edges, nodes = [], itertools.count(START_NODE + 1)
    for number, phrase in enumerate(phrases):
        words, before, is_begun = vocabulary.spellings(phrase), START_NODE, False
        for at, cases in enumerate(words, 1):
            after = next(nodes)
            for tokens in cases:
                path = [before, *itertools.islice(nodes, len(tokens) - 1), after]
                for step, (origin, target) in enumerate(itertools.pairwise(path)):
                    completes = at == len(words) and target == after
                    handicap = _handicap(cases, vocabulary.size) if tokens is cases[0] and not step else 0
                    edges.append(
                        (tokens[step], origin, target, number, completes, is_begun or step > 0, handicap)
                    )
            before, is_begun = after, is_begun or bool(vocabulary.is_content[cases[0][0]])
    return Edges(*np.array(edges, int).reshape(-1, len(Edges._fields)).T)


def _handicap(cases: Sequence[Sequence[int]], size: int) -> int:
    """How much rarer the first spelling is than the commonest. BART numbers its tokens by frequency."""
    ranks = [tokens[0] + (len(tokens) - 1) * size for tokens in cases]
    return int(np.log(ranks[0] / min(ranks)))
