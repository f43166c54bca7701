"""Recognises each file's format and hands the file to its reader."""

import itertools
from collections.abc import Iterable, Iterator

from input_pipeline.errors import DataError
from input_pipeline.readers import dialogue, nyt, prose, reddit, releases
from input_pipeline.readers.archives import is_archive, unpacked
from input_pipeline.readers.columns import Columns
from input_pipeline.readers.files import File, filled_lines
from input_pipeline.readers.folders import list_folder
from input_pipeline.readers.generic import read_generic
from input_pipeline.readers.tables import Table, read_table
from input_pipeline.rows import Record, Row, Tally, expect
from input_pipeline.settings import Settings

MAX_ARCHIVE_DEPTH = 3
_LINES_SEARCHED = 20
# A table is in a release's format if its first row has all of these keys.
_RELEASES = (
    ({"task", "id", "input", "output"}, releases.read_mocha),
    ({"task", "id", "input_list", "output"}, releases.read_mocha),
    ({"task", "id", "pos", "neg_list"}, releases.read_mocha),
    ({"op", "target_counterarg"}, releases.read_hua_2019),
    ({"utts"}, dialogue.read_cvae_switchboard),
)
_PUSHSHIFT_KEYS = ({"link_id", "parent_id", "body"}, {"title", "selftext", "num_comments"})
_CONVOKIT_KEYS = ({"text", "meta", "reply-to"}, {"text", "meta", "reply_to"})


def read_rows(files: Iterable[File], settings: Settings, tally: Tally, depth: int = 0) -> Iterator[Row]:
    columns = Columns(settings.columns)
    dumps: list[File] = []  # read last and together, because replies and titles are in different files
    for file in files:
        rows: Iterable[Row] = ()
        if is_archive(file):
            rows = _read_archive(file, settings, tally, depth)
        elif file.suffix == ".xml":
            rows = nyt.read_nyt(file, tally)
        elif (table := read_table(file, columns)) is None:
            rows = _read_text(file, tally)
        elif (first := next(table, None)) is None:
            raise DataError(f"{file.name}: the file has no rows")
        elif not settings.columns and _has_keys(first[1], _PUSHSHIFT_KEYS):
            dumps.append(file)
        else:
            rows = _read_table(file, first[1], itertools.chain([first], table), columns, settings, tally)
        for row in rows:
            row.split = file.split or row.split
            yield row
    if dumps:
        tables = ((dump, read_table(dump, columns) or iter(())) for dump in dumps)
        yield from reddit.read_pushshift(tables, settings.subreddit, tally)


def is_pushshift(file: File) -> bool:
    first = next(read_table(file, Columns()) or iter(()), None)
    return first is not None and _has_keys(first[1], _PUSHSHIFT_KEYS)


def _read_archive(file: File, settings: Settings, tally: Tally, depth: int) -> Iterator[Row]:
    if depth == MAX_ARCHIVE_DEPTH:
        raise DataError(f"{file.name}: archives are nested more than {MAX_ARCHIVE_DEPTH} deep")
    with unpacked(file) as folder:
        yield from read_rows(list_folder(folder, file.name), settings, tally, depth + 1)


def _read_table(
    file: File, first: Record, table: Table, columns: Columns, settings: Settings, tally: Tally
) -> Iterator[Row]:
    if not settings.columns:  # whoever maps columns wants the table read as it stands
        if _has_keys(first, _CONVOKIT_KEYS):
            return reddit.read_convokit(file, table, tally)
        if first.keys() == {"text"}:
            opening = list(itertools.islice(table, 2))  # WikiText as a table opens with an empty row
            table = itertools.chain(opening, table)
            if any(prose.WIKITEXT_HEADING.match(str(row.get("text"))) for _, row in opening):
                return prose.read_wikitext((place, expect(row, "text", str, place)) for place, row in table)
        for keys, reader in _RELEASES:
            if keys <= first.keys():
                return reader(table, tally)
    return read_generic(table, columns, settings.kind, bool(file.split), tally)


def _has_keys(row: Record, choices: Iterable[set[str]]) -> bool:
    return any(keys <= row.keys() for keys in choices)


def _read_text(file: File, tally: Tally) -> Iterator[Row]:
    opening = [line for _, line in itertools.islice(filled_lines(file), _LINES_SEARCHED)]
    if not opening:
        raise DataError(f"{file.name}: the file is empty")
    if file.suffix == ".conllu":
        return prose.read_conllu(file, tally)
    if any(dialogue.END_OF_TURN in line for line in opening):
        return dialogue.read_dailydialog(file, tally)
    if any(map(dialogue.SWITCHBOARD_LINE.match, opening)):
        return dialogue.read_switchboard(file, tally)
    if prose.WIKITEXT_HEADING.match(opening[0]):
        return prose.read_wikitext((file.line(number), line) for number, line in filled_lines(file))
    return prose.read_book(file, tally)
