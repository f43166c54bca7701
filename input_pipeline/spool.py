"""Holds records on disk while duplicates go, splits are dealt and markers are balanced."""

import json
import logging
import sqlite3
from collections.abc import Iterator

from input_pipeline.rows import Record, Row
from input_pipeline.settings import SPLITS
from input_pipeline.text import text_key

logger = logging.getLogger(__name__)

_SHUFFLE = 1_000_003  # keys modulo this prime give an order that depends on content alone


class Spool:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(
            """CREATE TABLE rows (
                id INTEGER PRIMARY KEY, split, is_ready, key, input_key, output_key, marker, thread, chapter
            );
            CREATE TABLE records (id INTEGER PRIMARY KEY, json);"""
        )

    def add(self, record: Record, row: Row, is_ready: bool, texts: tuple[str, str], marker: str = "") -> None:
        """`texts` are the model's input and output. A ready record is one that the user gave whole."""
        given, produced = text_key(texts[0]), text_key(texts[1])
        key = text_key(*texts) if marker else produced  # a reply posted under two titles is a duplicate
        thread = text_key(row.group or row.place)
        chapter = text_key(row.chapter) if row.chapter else thread
        number = self._database.execute(
            "INSERT INTO rows VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (row.split, is_ready, key, given, produced, marker, thread, chapter),
        ).lastrowid
        self._database.execute("INSERT INTO records VALUES (?, ?)", (number, _to_json(record)))

    def records(self, split: str) -> Iterator[tuple[int, Record]]:
        """In the order of the input, each with the number that `replace` takes."""
        query = "SELECT id, json FROM rows JOIN records USING (id) WHERE split = ? ORDER BY id"
        return ((number, json.loads(text)) for number, text in self._database.execute(query, [split]))

    def replace(self, number: int, record: Record) -> None:
        self._database.execute("UPDATE records SET json = ? WHERE id = ?", (_to_json(record), number))

    def drop_duplicates(self, keep_ready: bool) -> int:
        """Of copies in several splits, the held-out one stays, so that the test set is the user's own."""
        return self._database.execute(
            """DELETE FROM rows WHERE NOT (is_ready AND ?) AND id IN (
                SELECT id FROM (
                    SELECT id, row_number() OVER (
                        PARTITION BY key ORDER BY split = 'train', split = 'validation', id
                    ) AS copy FROM rows
                ) WHERE copy > 1
            )""",
            [keep_ready],
        ).rowcount

    def deal_splits(self, held_out_share: float) -> None:
        """Gives whole threads to test and to validation, in a shuffled order, as far as they fit."""
        run = self._database.execute
        total, threads, chapters = run(
            "SELECT count(*), count(DISTINCT thread), count(DISTINCT chapter) FROM rows"
        ).fetchone()
        if threads < len(SPLITS) and chapters > threads:
            logger.warning("There are too few documents for three splits, so chapters are dealt instead")
            run("UPDATE rows SET thread = chapter")
        run("CREATE TABLE threads (thread PRIMARY KEY, size, rank, split)")
        run(
            "INSERT INTO threads SELECT thread, count(*), min(key) % ?, 'train' FROM rows GROUP BY 1",
            [_SHUFFLE],
        )
        for split in ("test", "validation") if held_out_share else ():
            chosen = self._threads_that_fit(round(total * held_out_share))
            self._database.executemany(
                "UPDATE threads SET split = ? WHERE thread = ?", ((split, thread) for thread in chosen)
            )
        run("UPDATE rows SET split = (SELECT split FROM threads WHERE threads.thread = rows.thread)")

    def _threads_that_fit(self, room: int) -> list[int]:
        free = "SELECT thread, size FROM threads WHERE split = 'train'"
        chosen = []
        for thread, size in self._database.execute(f"{free} ORDER BY rank, rowid"):
            if size <= room:
                chosen.append(thread)
                room -= size
        smallest = self._database.execute(f"{free} ORDER BY size, rank LIMIT 2").fetchall()
        return chosen or [thread for thread, _ in smallest[:-1]]  # the last thread stays for training

    def balance_markers(self) -> int:
        """Keeps as many extracted pairs of each marker as the split has of its rarest."""
        return self._database.execute(
            f"""DELETE FROM rows WHERE id IN (
                WITH extracted AS (SELECT * FROM rows WHERE NOT is_ready),
                sizes AS (SELECT split, count(*) AS size FROM extracted GROUP BY split, marker),
                rarest AS (SELECT split, min(size) AS size FROM sizes GROUP BY split),
                ranked AS (
                    SELECT id, split, row_number() OVER (
                        PARTITION BY split, marker ORDER BY key % {_SHUFFLE}, id
                    ) AS rank FROM extracted
                )
                SELECT id FROM ranked JOIN rarest USING (split) WHERE rank > size
            )"""
        ).rowcount

    def shares_also_in_training(self, split: str) -> tuple[float, float]:
        """Of the split's inputs, and of its outputs."""
        inputs, outputs = self._database.execute(
            """SELECT avg(input_key IN (SELECT input_key FROM rows WHERE split = 'train')),
                avg(output_key IN (SELECT output_key FROM rows WHERE split = 'train'))
            FROM rows WHERE split = ?""",
            [split],
        ).fetchone()
        return inputs or 0.0, outputs or 0.0


def _to_json(record: Record) -> str:
    return json.dumps(record, ensure_ascii=False, default=str)  # Parquet has dates and decimals
