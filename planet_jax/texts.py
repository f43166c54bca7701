"""What every system that writes planned texts offers, whatever is inside it."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

from ml_collections import ConfigDict

from nlg_jax.errors import UsageError, check_text
from nlg_jax.evaluation.phrases import phrases_in

Records = Sequence[Mapping[str, Any]]


@dataclasses.dataclass(frozen=True)
class Sentence:
    text: str
    plan: list[str]  # the likeliest words of its bag, predicted before it was written
    keyphrases: list[str]  # those that it holds


@dataclasses.dataclass(frozen=True)
class Text:
    text: str
    sentences: list[Sentence]
    truncated: bool  # whether decode.max_tokens cut it short

    @classmethod
    def unplanned(cls, text: str, keyphrases: Sequence[str]) -> Self:
        sentences = [Sentence(each, [], phrases_in(each, keyphrases)) for each in split_sentences(text)]
        return cls(" ".join(sentence.text for sentence in sentences), sentences, False)


def split_sentences(text: str) -> list[str]:
    """For finished text from any system. Training and decoding have their own rule, over BART's tokens."""
    import sentencex  # the sampler must import on a machine that lacks it

    return [" ".join(words) for sentence in sentencex.segment("en", text) if (words := sentence.split())]


class TextWriter(abc.ABC):
    def __init__(self, config: ConfigDict) -> None:
        self._config = config

    @abc.abstractmethod
    def write(self, records: Records, seed: int) -> list[Text]:
        """One text for each record. They are checked, and there is at least one."""

    def generate(self, statement: str, keyphrases: Sequence[str] = (), seed: int | None = None) -> Text:
        """The same arguments give the same text. The default seed is the run's."""
        return self.generate_all([{"statement": statement, "keyphrases": keyphrases}], seed)[0]

    def generate_all(self, records: Records, seed: int | None = None) -> list[Text]:
        """One text for each record of `statement` and `keyphrases`: what `generate` gives, but faster."""
        for number, record in enumerate(records, 1):
            _check_record(record, number)
        return self.write(records, self._config.seed if seed is None else int(seed)) if records else []

    def predict(self, records: Records, decode: int = 0) -> list[dict[str, Any]]:
        """The lines of predictions.jsonl. Each further `decode` takes the next seed."""
        rows = []
        for record, text in zip(records, self.generate_all(records, self._config.seed + decode), strict=True):
            fields = dataclasses.asdict(text)
            rows.append({**record, "prediction": fields.pop("text"), **fields})
        return rows

    def predict_split(self, records: Records, decode: int, first: int) -> list[dict[str, Any]]:
        """A text does not depend on its record's place in the split."""
        return self.predict(records, decode)


def _check_record(record: Mapping[str, Any], number: int) -> None:
    statement, phrases = record.get("statement"), record.get("keyphrases", ())
    check_text(statement, f"input {number}: the statement")
    if not isinstance(phrases, list | tuple) or not all(isinstance(phrase, str) for phrase in phrases):
        raise UsageError(f"input {number}: keyphrases must be a list of texts, but they are {phrases!r}")
    for phrase in filter(str.strip, phrases):
        check_text(phrase, f"input {number}: a keyphrase")
