"""The steps that every format shares, from rows to finished splits."""

import contextlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from input_pipeline.card import SIZES, Card, make_card
from input_pipeline.errors import DataError
from input_pipeline.pair_records import add_pairs
from input_pipeline.planned_records import add_keyphrases, add_planned_texts
from input_pipeline.readers.files import File
from input_pipeline.readers.formats import read_rows
from input_pipeline.rows import Record, Row, Tally
from input_pipeline.scratch import scratch_database
from input_pipeline.settings import PLANNED_TEXT, RECORD_FIELDS, SPLITS, Settings
from input_pipeline.spool import Spool

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    spool: Spool
    fields: Sequence[str]
    card: Card
    has_given_splits: bool
    held_out_share: float

    def records(self, split: str) -> Iterator[Record]:
        """The kind's fields come first, then the record's own."""
        for index, (_, record) in enumerate(self.spool.records(split)):
            record["id"] = str(record.get("id", f"{split}-{index}"))
            yield {field: record[field] for field in self.fields} | record

    def empty_splits(self) -> list[str]:
        return [split for split in SPLITS if not self.card[SIZES][split]["records"]]

    def why_empty(self) -> str:
        empty = " and ".join(self.empty_splits())
        if self.has_given_splits:
            cause = (
                "the data has its own splits, and that one is missing or lost all its rows. Move some rows "
                f"into a file or a split called {empty}, or give one file with no splits to have it divided"
            )
        elif not self.held_out_share:
            cause = "data.held_out_share is 0"
        else:
            cause = "there are too few threads, documents or calls to fill three splits"
        return f"no records for {empty}: {cause}"


@contextlib.contextmanager
def prepare(files: Sequence[File], settings: Settings) -> Iterator[Prepared]:
    tally, given = Tally(), _GivenSplits(files)
    with scratch_database() as database:
        spool = Spool(database)
        rows = given.watch(read_rows(files, settings, tally))
        with tqdm(rows, "Reading", unit=" rows", leave=False, disable=None, delay=2) as progress:
            (add_planned_texts if settings.kind == PLANNED_TEXT else add_pairs)(
                progress, spool, settings, tally
            )
        has_given_splits = given.are_usable()
        tally.dropped["duplicates"] += spool.drop_duplicates(keep_ready=has_given_splits)
        if not has_given_splits:
            logger.info("%s does not name two or more splits, so it is divided anew", settings.path)
            spool.deal_splits(settings.held_out_share)
        if settings.kind == PLANNED_TEXT:
            add_keyphrases(spool, tally)
        elif settings.balance:
            tally.dropped["pairs left out to balance the markers"] += spool.balance_markers()
        card = make_card(spool, settings, tally)
        prepared = Prepared(
            spool, RECORD_FIELDS[settings.kind], card, has_given_splits, settings.held_out_share
        )
        if len(prepared.empty_splits()) == len(SPLITS):
            causes = "; ".join(f"{count:,} {reason}" for reason, count in (+tally.dropped).most_common())
            raise DataError(f"{settings.path}: gives no records. Dropped: {causes or 'nothing'}")
        yield prepared


class _GivenSplits:
    """Notes which splits the user named. One name alone is no division, so such data is split anew."""

    def __init__(self, files: Iterable[File]) -> None:
        self._names = {file.split for file in files} - {""}
        self._first_without = ""

    def watch(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if row.split:
                self._names.add(row.split)
            else:
                self._first_without = self._first_without or row.place
            yield row

    def are_usable(self) -> bool:
        if len(self._names) > 1 and self._first_without:
            raise DataError(f"{self._first_without}: this row names no split, but others do")
        return len(self._names) > 1
