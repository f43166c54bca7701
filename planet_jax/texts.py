"""What every system that writes planned texts offers, whatever is inside it."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from ml_collections import ConfigDict

from nlg_jax.errors import UsageError, check_text
from nlg_jax.evaluation.phrases import phrases_in

Record = Mapping[str, Any]
Records = Sequence[Record]

STEERING = ("outline", "prefix")  # a record's fields that ask more of its text than keyphrases do
MISSING, SUGGESTED = "missing_keyphrases", "suggested_keyphrases"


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
    missing_keyphrases: list[str] = dataclasses.field(default_factory=list)
    suggested_keyphrases: list[str] | None = None  # None unless they were looked for

    @classmethod
    def unplanned(cls, text: str, keyphrases: Sequence[str]) -> Self:
        sentences = [Sentence(each, [], phrases_in(each, keyphrases)) for each in split_sentences(text)]
        return cls(" ".join(sentence.text for sentence in sentences), sentences, False)

    def lacks(self, record: Record) -> list[str]:
        """An outline's phrase counts only in its own sentence."""
        outline, found = record.get("outline", []), phrases_in(self.text, record["keyphrases"])
        own = zip(reversed(self.sentences), reversed(outline), strict=False)
        astray = {
            phrase for each, phrases in own for phrase in phrases if not phrases_in(each.text, [phrase])
        }
        return [phrase for phrase in record["keyphrases"] if phrase in astray or phrase not in found]


def split_sentences(text: str) -> list[str]:
    """For finished text from any system. Training and decoding have their own rule, over BART's tokens."""
    import sentencex  # the sampler must import on a machine that lacks it

    return [" ".join(words) for sentence in sentencex.segment("en", text) if (words := sentence.split())]


class TextWriter(abc.ABC):
    can_be_steered = False
    suggest: Callable[[Sequence[str]], list[list[str]] | None] | None = None  # keyphrases for statements

    def __init__(self, config: ConfigDict) -> None:
        self._config = config

    @abc.abstractmethod
    def write(self, records: Records, seed: int) -> list[Text]:
        """One text for each record. They are checked, each has `keyphrases`, and there is at least one."""

    def generate(
        self,
        statement: str,
        keyphrases: Sequence[str] = (),
        seed: int | None = None,
        *,
        outline: Sequence[Sequence[str]] = (),
        prefix: str | Sequence[str] = "",
    ) -> Text:
        """The same arguments give the same text. The default seed is the run's."""
        record = {"statement": statement, "keyphrases": keyphrases, "outline": outline, "prefix": prefix}
        return self.generate_all([record], seed)[0]

    def generate_all(self, records: Records, seed: int | None = None) -> list[Text]:
        """One text for each record of `generate`'s arguments: what that gives, but faster."""
        return self._generate(records, self._config.seed if seed is None else int(seed), True)

    def predict(self, records: Records, decode: int = 0) -> list[dict[str, Any]]:
        """The lines of predictions.jsonl. Each further `decode` takes the next seed."""
        return self._rows(records, self.generate_all(records, self._config.seed + decode))

    def predict_split(self, records: Records, decode: int, first: int) -> list[dict[str, Any]]:
        """All of a split is written in one way, whatever else a record holds or lacks."""
        plain = [{key: value for key, value in record.items() if key not in STEERING} for record in records]
        return self._rows(records, self._generate(plain, self._config.seed + decode, False))

    def _generate(self, records: Records, seed: int, fills_gaps: bool) -> list[Text]:
        inputs = [_checked(record, f"input {number}") for number, record in enumerate(records, 1)]
        if not self.can_be_steered and any(each[key] for each in inputs for key in STEERING):
            raise UsageError(f"{self._config.system} takes neither an outline nor a prefix")
        mode = self._config.decode.suggest
        bare = [
            each
            for each in inputs
            if mode == "always" or (mode == "missing" and fills_gaps and not each["keyphrases"])
        ]
        if bare and self.suggest and (suggested := self.suggest([each["statement"] for each in bare])):
            for each, phrases in zip(bare, suggested, strict=True):
                each |= {"keyphrases": _with_outline(phrases, each["outline"]), SUGGESTED: phrases}
        return [
            dataclasses.replace(
                text, missing_keyphrases=text.lacks(each), suggested_keyphrases=each.get(SUGGESTED)
            )
            for each, text in zip(inputs, self.write(inputs, seed) if inputs else [], strict=True)
        ]

    def _rows(self, records: Records, texts: Sequence[Text]) -> list[dict[str, Any]]:
        rows = []
        for record, text in zip(records, texts, strict=True):
            fields = dataclasses.asdict(text)
            row = {**record, "prediction": fields.pop("text"), **fields}
            if not (self._config.decode.cover or record.get("outline")):
                del row[MISSING]
            if text.suggested_keyphrases is None:
                del row[SUGGESTED]
            rows.append(row)
        return rows


def _checked(record: Record, place: str) -> dict[str, Any]:
    check_text(record.get("statement"), f"{place}: the statement")
    outline, prefix = record.get("outline") or [], record.get("prefix") or []
    if not isinstance(outline, list | tuple):
        raise UsageError(
            f"{place}: the outline must be a list of lists of phrases, but it is {outline!r:.60}"
        )
    outline = [_texts(phrases, f"{place}: each sentence of the outline") for phrases in outline]
    phrases = _with_outline(_texts(record.get("keyphrases", ()), f"{place}: keyphrases"), outline)
    opening = " ".join(_texts([prefix] if isinstance(prefix, str) else prefix, f"{place}: the prefix"))
    own = {key: value for key, value in record.items() if key != SUGGESTED}
    return own | {"keyphrases": phrases, "outline": outline, "prefix": opening}


def _texts(value: object, what: str) -> list[str]:
    if not isinstance(value, list | tuple) or not all(isinstance(each, str) for each in value):
        raise UsageError(f"{what} must be a list of texts, not {value!r:.60}")
    for each in (texts := list(filter(str.strip, value))):
        check_text(each, what)
    return texts


def _with_outline(phrases: Sequence[str], outline: Sequence[Sequence[str]]) -> list[str]:
    """The model reads an outline's phrases too."""
    return [*phrases, *dict.fromkeys(each for placed in outline for each in placed if each not in phrases)]
