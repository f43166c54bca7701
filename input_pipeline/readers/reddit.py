"""Endorsed direct replies, each with its thread's title, from Pushshift dumps and ConvoKit corpora."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from input_pipeline.errors import DataError
from input_pipeline.readers.cells import tidy
from input_pipeline.readers.files import File
from input_pipeline.readers.json_files import json_members
from input_pipeline.readers.markdown import strip_markdown
from input_pipeline.readers.tables import Table
from input_pipeline.rows import Record, Row, Tally, expect
from input_pipeline.scratch import scratch_database

MIN_SCORE = 2
CONVOKIT_TITLES = "conversations.json"
_DELTA = re.compile(r"[∆Δ]|!delta|&(?:amp;)?#8710;", re.IGNORECASE)
_BOT_NAME = re.compile(r"^AutoModerator$|(?:Bot|BOT|[_-]bot)[\d_]*$")
_BOT_FOOTER = re.compile(r"\bI(?: am|'m) a bot\b", re.IGNORECASE)


class _Title(NamedTuple):
    thread: str
    text: str


class _Comment(NamedTuple):
    id: str
    thread: str
    parent: str  # empty for a direct reply
    author: str
    text: str
    is_endorsed: bool
    is_moderation: bool
    place: str
    split: str


def read_pushshift(dumps: Iterable[tuple[File, Table]], subreddit: str, tally: Tally) -> Iterator[Row]:
    """Takes the files of comments and of submissions together, in any order."""

    def posts() -> Iterator[_Title | _Comment]:
        for file, table in dumps:
            for place, row in table:
                if subreddit and str(row.get("subreddit")).lower() != subreddit.lower().removeprefix("r/"):
                    tally.dropped["posts in other subreddits"] += 1
                elif "parent_id" in row:
                    yield _pushshift_comment(row, place, file.split)
                else:
                    yield _Title(expect(row, "id", str, place), expect(row, "title", str, place))

    return _endorsed_replies(posts(), tally)


def _pushshift_comment(row: Record, place: str, split: str) -> _Comment:
    thread, parent = expect(row, "link_id", str, place), str(expect(row, "parent_id", object, place))
    return _Comment(
        id=expect(row, "id", str, place),
        thread=thread.removeprefix("t3_"),
        parent="" if parent == thread else parent.removeprefix("t1_"),
        author=str(row.get("author")),
        text=expect(row, "body", str, place),
        is_endorsed=_has_score(row, place),
        is_moderation=row.get("distinguished") == "moderator",
        place=place,
        split=split,
    )


def read_convokit(file: File, table: Table, tally: Tally) -> Iterator[Row]:
    def posts() -> Iterator[_Title | _Comment]:
        titles = file.beside(CONVOKIT_TITLES)
        for line, thread, conversation in json_members(titles):
            if not isinstance(conversation, dict):
                raise DataError(f"{titles.line(line)}: expected a JSON object for the conversation {thread}")
            meta = conversation.get("meta", conversation)  # older corpora have no "meta" level
            key = "op-title" if isinstance(meta, dict) and "op-title" in meta else "title"
            yield _Title(str(thread), expect(meta, key, str, titles.line(line)))
        for place, row in table:
            if parent := row.get("reply-to", row.get("reply_to")):
                yield _convokit_comment(row, str(parent), place)

    return _endorsed_replies(posts(), tally)


def _convokit_comment(row: Record, parent: str, place: str) -> _Comment:
    thread = expect(row, "root" if "root" in row else "conversation_id", str, place)
    meta = expect(row, "meta", dict, place)
    return _Comment(
        id=expect(row, "id", str, place),
        thread=thread,
        parent="" if parent == thread else parent,
        author=str(row.get("speaker", row.get("user"))),
        text=expect(row, "text", str, place),
        is_endorsed=meta.get("success") == 1 or _has_score(meta, place),
        is_moderation=meta.get("distinguished") == "moderator",
        place=place,
        split="",
    )


def _has_score(row: Record, place: str) -> bool:
    score = expect(row, "score", object, place)
    try:
        return float(score or 0) >= MIN_SCORE  # some dumps write numbers as text
    except (TypeError, ValueError, OverflowError):
        raise DataError(f"{place}: 'score' is not a number: {score!r:.60}") from None


def _endorsed_replies(posts: Iterable[_Title | _Comment], tally: Tally) -> Iterator[Row]:
    """Joins on disk, because a dump does not fit in memory and a delta comes after its reply."""
    with scratch_database() as database:
        database.executescript(
            """CREATE TABLE titles (thread PRIMARY KEY, title);
            CREATE TABLE deltas (id PRIMARY KEY);
            CREATE TABLE replies (id, thread, text, is_endorsed, place, split);"""
        )
        for post in posts:
            if isinstance(post, _Title):
                database.execute("INSERT OR IGNORE INTO titles VALUES (?, ?)", post)
            elif reason := _reason_to_drop(post):
                tally.dropped[reason] += 1
                if post.parent and not _is_bot(post) and _awards_delta(post.text):
                    database.execute("INSERT OR IGNORE INTO deltas VALUES (?)", [post.parent])
            else:
                reply = (post.id, post.thread, post.text, post.is_endorsed, post.place, post.split)
                database.execute("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?)", reply)
        unanswered = "SELECT count(*) FROM titles WHERE thread NOT IN (SELECT thread FROM replies)"
        tally.dropped["threads with no direct reply in any file"] += database.execute(unanswered).fetchone()[
            0
        ]
        for name, title, text, is_endorsed, place, split in database.execute(
            """SELECT id, title, text, is_endorsed OR id IN deltas, place, split
            FROM replies LEFT JOIN titles USING (thread) ORDER BY replies.rowid"""
        ):
            if title is None:
                tally.dropped["replies whose thread's title is in no file"] += 1
            elif not is_endorsed:
                tally.dropped[f"replies with no delta and a score below {MIN_SCORE}"] += 1
            else:
                statement = tidy(html.unescape(title))
                fields = {"id": name, "statement": statement, "target": strip_markdown(tidy(text), tally)}
                yield Row(fields, place, group=statement, split=split)


def _reason_to_drop(comment: _Comment) -> str | None:
    if comment.text.strip() in ("[deleted]", "[removed]"):
        return "deleted comments"
    if _is_bot(comment):
        return "comments by bots and moderators"
    return "comments that answer another comment" if comment.parent else None


def _is_bot(comment: _Comment) -> bool:
    return comment.is_moderation or bool(_BOT_NAME.search(comment.author) or _BOT_FOOTER.search(comment.text))


def _awards_delta(text: str) -> bool:
    """A delta in a quotation is somebody else's."""
    return bool(_DELTA.search(text)) and any(
        _DELTA.search(line) for line in text.splitlines() if not line.lstrip().startswith((">", "&gt;"))
    )
