"""Running text: WikiText, books and other plain text, and the raw text of a CoNLL-U treebank."""

import itertools
import re
from collections.abc import Iterable, Iterator

from input_pipeline.readers.cells import tidy
from input_pipeline.readers.files import File, filled_lines, read_lines
from input_pipeline.readers.spelling import detokenise, restore_spelling
from input_pipeline.rows import Row, Tally

WIKITEXT_HEADING = re.compile(r"\s*= .* =\s*$")
_WIKITEXT_TITLE = re.compile(r"= [^=]* =")
_GUTENBERG_START = re.compile(r"\*\*\* ?START OF TH(?:E|IS) PROJECT GUTENBERG")
_GUTENBERG_END = re.compile(r"(?:\*\*\* ?)?END OF (?:TH(?:E|IS) )?PROJECT GUTENBERG", re.IGNORECASE)
_CHAPTER = re.compile(r"(?:chapter|book|part) (?:\d+|[ivxlc]+|one|two|three)\b.{0,60}", re.IGNORECASE)
_ITALICS = re.compile(r"(?<!\w)_([^_]+)_(?!\w)")
_FRONT_MATTER_LINES = 1000
_WRAP_WIDTH = 120  # a longer line was not wrapped, so it ends its paragraph
_PARAGRAPH_LINES = 100  # text with no blank lines is cut at the next sentence end after this many
_CHAPTER_PARAGRAPHS = 50  # stands in for a chapter in text that has none


def read_wikitext(lines: Iterable[tuple[str, str]]) -> Iterator[Row]:
    """Takes each line with its place, from a text file or from a table's rows."""
    article = ""
    for place, line in lines:
        if _WIKITEXT_TITLE.fullmatch(line.strip()):
            article = place
        elif line.strip() and not WIKITEXT_HEADING.match(line):
            yield Row({"text": detokenise(tidy(line))}, place, group=article)


def read_book(file: File, tally: Tally) -> Iterator[Row]:
    chapter, has_chapters = "", False
    for index, (number, paragraph) in enumerate(_unwrapped(_body_lines(file, tally))):
        is_heading = bool(_CHAPTER.fullmatch(paragraph))
        has_chapters |= is_heading
        if is_heading or (not has_chapters and index % _CHAPTER_PARAGRAPHS == 0):
            chapter = file.line(number)
        if not is_heading:
            text = restore_spelling(_ITALICS.sub(r"\1", paragraph).replace("--", "—"))
            yield Row({"text": text}, file.line(number), group=file.name, chapter=chapter)


def _body_lines(file: File, tally: Tally) -> Iterator[tuple[int, str]]:
    opening = itertools.islice(read_lines(file), _FRONT_MATTER_LINES)
    start = next((number for number, line in opening if _GUTENBERG_START.match(line)), 0)
    has_ended = False
    for number, line in read_lines(file):
        has_ended |= start > 0 and bool(_GUTENBERG_END.match(line))
        if number > start and not has_ended:
            yield number, tidy(line)
        elif not line.isspace():
            tally.dropped["lines of Project Gutenberg's header and licence"] += 1


def _unwrapped(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    start, held = 0, list[str]()
    for number, line in itertools.chain(lines, [(0, "")]):
        if line:
            start = start if held else number
            held.append(line)
        is_long = len(held) >= _PARAGRAPH_LINES * (1 if line.endswith((".", "!", "?")) else 10)
        if held and (not line or len(line) > _WRAP_WIDTH or is_long):
            yield start, " ".join(held)
            held = []


def read_conllu(file: File, tally: Tally) -> Iterator[Row]:
    """Reads the `# text` comments. The trees are not used: their labels differ from the parser's."""
    document, held = "", list[str]()
    for number, line in itertools.chain(filled_lines(file), [(0, "# newdoc")]):
        if held and (line.startswith(("# newdoc", "# newpar")) or len(held) >= _PARAGRAPH_LINES):
            yield Row({"text": " ".join(held)}, file.name, group=document)
            held = []
        if line.startswith("# newdoc"):
            document = file.line(number)
        elif comment := re.match(r"#\s*text\s*=", line):
            held.append(tidy(line[comment.end() :]))
