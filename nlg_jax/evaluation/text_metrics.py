"""Scores generated texts against references. docs/scores.md defines each score."""

import functools
import itertools
import logging
import types
from collections import Counter
from collections.abc import Sequence

import nltk
import sentencex
from nltk.corpus.reader import CorpusReader, WordNetCorpusReader
from nltk.corpus.util import LazyCorpusLoader
from nltk.translate.meteor_score import single_meteor_score
from rapidfuzz.distance import LCSseq
from rouge_score.rouge_scorer import RougeScorer

from nlg_jax.evaluation.phrases import is_word_character, phrases_in
from nlg_jax.evaluation.tallies import Tally

logger = logging.getLogger(__name__)

Tokens = list[str]

LABELS = {
    "bleu2": ("BLEU-2", "Words and word pairs of the output that the reference has too, in %"),
    "bleu3": ("BLEU-3", "The same, with runs of up to three words, in %"),
    "rouge2_recall": ("ROUGE-2 recall", "The reference's word pairs that the output has, in %"),
    "rougeL_recall": ("ROUGE-L recall", "The reference's words that the output has in the same order, in %"),
    "meteor": ("METEOR", "Overlap with the reference that also counts stems and synonyms, in %"),
    "length": ("Length", "Words and punctuation marks per output"),
    "distinct1": ("Distinct-1", "Different words per output"),
    "distinct2": ("Distinct-2", "Different word pairs per output"),
    "distinct3": ("Distinct-3", "Different runs of three words per output"),
    "repetition": ("Repetition", "Runs of three words that came earlier in the same output, in %"),
    "keyphrase_coverage": ("Keyphrase coverage", "Given keyphrases that occur in the output, in %"),
}


class _EnglishWordNet(WordNetCorpusReader):
    def map_wn(self, version: str = "wordnet") -> None:
        """Only other languages need this table, which takes longer to make than all the rest."""


_wordnet = LazyCorpusLoader("wordnet", _EnglishWordNet, LazyCorpusLoader("omw", CorpusReader, ""))
# Stemming and synonym look-ups are most of the work, and the same words recur.
_stem = functools.cache(nltk.PorterStemmer().stem)


@functools.cache
def _synsets(word: str) -> list[types.SimpleNamespace]:
    """All of a word's senses as one, which has each synonym once."""
    lemmas = list(
        {lemma.name(): lemma for sense in _wordnet.synsets(word) for lemma in sense.lemmas()}.values()
    )
    return [types.SimpleNamespace(lemmas=lambda: lemmas)]


def score_texts(
    predictions: Sequence[str], references: Sequence[str], keyphrases: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Overlap and coverage are in %. `meteor` needs WordNet, and `keyphrase_coverage` a keyphrase."""
    if not predictions or len(predictions) != len(references):
        raise ValueError(f"Cannot score {len(predictions)} predictions against {len(references)} references.")
    prediction_tokens = [_tokenize(text) for text in predictions]
    reference_tokens = [_tokenize(text) for text in references]
    scores = _bleu(prediction_tokens, reference_tokens) | _rouge_recall(predictions, references)
    if _has_wordnet():
        scores["meteor"] = _meteor(prediction_tokens, reference_tokens)
    scores["length"] = Tally.mean([len(tokens) for tokens in prediction_tokens])
    for n in (1, 2, 3):
        scores[f"distinct{n}"] = Tally.mean(
            [len(set(nltk.ngrams(tokens, n))) for tokens in prediction_tokens]
        )
    runs = [Counter(nltk.trigrams(tokens)) for tokens in prediction_tokens]
    scores["repetition"] = Tally.mean(
        [100 * (each.total() - len(each)) / max(each.total(), 1) for each in runs]
    )
    if any(keyphrases):
        used = [100 * len(phrases_in(*pair)) for pair in zip(predictions, keyphrases, strict=True)]
        scores["keyphrase_coverage"] = Tally.mean(used, [len(phrases) for phrases in keyphrases])
    return scores


def warn_if_no_wordnet() -> None:
    if not _has_wordnet():
        logger.warning(
            "METEOR will be left out of the scores because WordNet is not installed. To get it, run "
            "`python -m nltk.downloader wordnet`, or `make setup` in a checkout of the project."
        )


def _has_wordnet() -> bool:
    """Looks for the files only: loading them takes seconds."""
    for resource in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        try:
            nltk.data.find(resource)
        except LookupError:
            continue
        return True
    return False


def _tokenize(text: str) -> Tokens:
    # NLTK parts a full stop from its word only at the end of its input, so it gets a sentence at a time.
    return [
        token
        for sentence in sentencex.segment("en", text.lower())
        for token in nltk.word_tokenize(sentence, preserve_line=True)
    ]


def _tokenize_for_rouge(text: str) -> Tokens:
    """rouge-score's own rule, but keeping the letters outside ASCII that it drops."""
    return [word for chunk in text.lower().split() for word in _stems(chunk)]


@functools.lru_cache(maxsize=1 << 16)
def _stems(chunk: str) -> Tokens:
    runs = itertools.groupby(chunk, is_word_character)
    words = ("".join(characters) for is_word, characters in runs if is_word)
    return [_stem(word) if len(word) > 3 else word for word in words]


def _bleu(predictions: Sequence[Tokens], references: Sequence[Tokens]) -> dict[str, float]:
    def count(prediction: Tokens, reference: Tokens) -> list[int]:
        row = [len(prediction), len(reference)]
        for n in (1, 2, 3):
            written, wanted = (Counter(nltk.ngrams(tokens, n)) for tokens in (prediction, reference))
            row += (
                sum(min(written[each], wanted[each]) for each in written.keys() & wanted),
                max(written.total(), 1),
            )
        return row

    counts = list(map(count, predictions, references))
    return {f"bleu{n}": Tally("bleu", [row[: 2 + 2 * n] for row in counts]) for n in (2, 3)}


def _rouge_recall(predictions: Sequence[str], references: Sequence[str]) -> dict[str, float]:
    """rouge-score finds the longest common subsequence in pure Python, which would take most of the time."""
    scorer = RougeScorer(["rouge2"], tokenizer=types.SimpleNamespace(tokenize=list))
    pairs = list(
        zip(map(_tokenize_for_rouge, references), map(_tokenize_for_rouge, predictions), strict=True)
    )
    return {
        "rouge2_recall": Tally.mean([100 * scorer.score(*pair)["rouge2"].recall for pair in pairs]),
        "rougeL_recall": Tally.mean(
            [100 * LCSseq.similarity(*pair) / max(len(pair[0]), 1) for pair in pairs]
        ),
    }


def _meteor(predictions: Sequence[Tokens], references: Sequence[Tokens]) -> float:
    meteor = functools.partial(
        single_meteor_score,
        stemmer=types.SimpleNamespace(stem=_stem),
        wordnet=types.SimpleNamespace(synsets=_synsets),
    )
    return Tally.mean([100 * score for score in map(meteor, references, predictions)])
