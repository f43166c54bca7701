"""From rows to TransSent's records: a head, a marker and a tail, and for dialogue the turns before."""

import functools
from collections.abc import Iterable, Iterator

from input_pipeline.discourse_pairs import Dropped, find_pairs
from input_pipeline.errors import DataError
from input_pipeline.parsing import in_parallel
from input_pipeline.rows import Record, Row, Tally
from input_pipeline.settings import DIALOGUE_PAIRS, Settings
from input_pipeline.spool import Spool
from input_pipeline.text import paragraphs


def add_pairs(rows: Iterable[Row], spool: Spool, settings: Settings, tally: Tally) -> None:
    def add(record: Record, row: Row, is_ready: bool) -> None:
        spool.add(record, row, is_ready, (record["head"], record["tail"]), record["marker"])

    def passages() -> Iterator[tuple[tuple[Row, int], str]]:
        for row in rows:
            if "head" not in row.fields:
                yield from (
                    ((row, index), text) for index, text in enumerate(_passages(row, settings, tally))
                )
            elif row.fields["marker"] in settings.markers:
                add(row.fields, row, is_ready=True)
            else:
                tally.dropped["pairs whose marker is not in data.markers"] += 1

    for (row, index), results in in_parallel(functools.partial(find_pairs, settings=settings), passages()):
        for result in results:
            if isinstance(result, Dropped):
                tally.dropped[result.reason] += 1
            elif settings.kind != DIALOGUE_PAIRS:
                add(result._asdict(), row, is_ready=False)
            elif index == 0:
                tally.dropped["pairs with no turn before them"] += 1
            else:
                turns = row.fields["turns"][max(index - settings.context_turns, 0) : index]
                context = [" ".join(paragraphs(turn)) for turn in turns]
                add(result._asdict() | {"context": context}, row, is_ready=False)


def _passages(row: Row, settings: Settings, tally: Tally) -> list[str]:
    if "turns" in row.fields:
        passages = row.fields["turns"]
    elif settings.kind == DIALOGUE_PAIRS:
        raise DataError(f"{row.place}: this text has no turns, but this config needs conversations")
    else:
        passages = paragraphs(row.fields["text" if "text" in row.fields else "target"])
    if not passages:
        tally.dropped["rows with no text of their own"] += 1
    return passages
