"""From rows to PLANET's records: a statement, a target of fitting length, and keyphrases."""

from collections.abc import Iterable, Iterator

from tqdm import tqdm

from input_pipeline.errors import DataError
from input_pipeline.keyphrases import TopicSignatures, candidate_phrases, choose_keyphrases
from input_pipeline.parsing import in_parallel
from input_pipeline.rows import Record, Row, Tally
from input_pipeline.settings import SPLITS, Settings
from input_pipeline.spool import Spool
from input_pipeline.text import count_words, paragraphs, sentences

_MAX_CHARACTERS_PER_WORD = 30  # on average; past this it is no prose, and would stall the parser


def add_planned_texts(rows: Iterable[Row], spool: Spool, settings: Settings, tally: Tally) -> None:
    """A row with keyphrases is kept whole: cutting its target would part it from some of them."""
    for row in rows:
        record = row.fields
        if "statement" not in record:
            raise DataError(
                f"{row.place}: this is running text or dialogue, but this config needs a table "
                "with a header, in which each row has a statement and a target"
            )
        is_ready = "keyphrases" in record
        if not record["statement"] or not record["target"]:
            tally.dropped["rows with no statement or no text of their own"] += 1
        elif is_ready or (record := _fitted(record, settings, tally)):
            spool.add(record, row, is_ready, (record["statement"], record["target"]))


def _fitted(record: Record, settings: Settings, tally: Tally) -> Record:
    """Cut at a sentence end, or empty if nothing is left."""
    text = "\n".join(_with_full_stops(paragraphs(record["target"])))
    limit = _MAX_CHARACTERS_PER_WORD * settings.max_words
    whole = sentences(text[:limit])[: -1 if len(text) > limit else None]
    kept, words = [], 0
    for sentence in whole:
        if words + count_words(sentence) > settings.max_words:
            break
        kept.append(sentence)
        words += count_words(sentence)
    is_cut = len(kept) < len(whole) or len(text) > limit
    if words < settings.min_words:
        reason = (
            f"no sentence end within {settings.max_words}" if is_cut else f"fewer than {settings.min_words}"
        )
        tally.dropped[f"texts with {reason} words"] += 1
        return {}
    if is_cut:
        tally.changed[f"texts cut at a sentence end within {settings.max_words} words"] += 1
    return record | {"statement": " ".join(paragraphs(record["statement"])), "target": " ".join(kept)}


def _with_full_stops(lines: list[str]) -> list[str]:
    """List items and the like would run into the next sentence."""
    return [f"{line}." if line[-1].isalnum() else line for line in lines[:-1]] + lines[-1:]


def add_keyphrases(spool: Spool, tally: Tally) -> None:
    def lacking() -> Iterator[tuple[tuple[str, int, Record], str]]:
        for split in SPLITS:
            for number, record in spool.records(split):
                if "keyphrases" not in record:
                    yield (split, number, record), record["target"]

    total = sum(1 for _ in lacking())
    if not total:
        return
    signatures = TopicSignatures(record["target"] for _, record in spool.records("train"))
    parsed = in_parallel(candidate_phrases, lacking())
    for (split, number, record), candidates in tqdm(parsed, "Keyphrases", total, leave=False, disable=None):
        keyphrases = choose_keyphrases(candidates, signatures.of(record["target"], split == "train"))
        spool.replace(number, record | {"keyphrases": keyphrases})
        tally.changed[
            "texts given keyphrases" if keyphrases else "texts in which no keyphrase was found"
        ] += 1
