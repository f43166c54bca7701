"""Opinion articles from the New York Times Annotated Corpus, with PLANET's filters (section 4.1)."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from input_pipeline.errors import DataError
from input_pipeline.readers import files
from input_pipeline.readers.cells import tidy
from input_pipeline.readers.files import File
from input_pipeline.rows import Row, Tally
from input_pipeline.text import sentences

MIN_SENTENCES, MAX_SENTENCES, MAX_TOKENS = 3, 10, 250
_TOKEN = re.compile(r"\w+(?:[-'’.,]\w+)*|[^\w\s]")


def read_nyt(file: File, tally: Tally) -> Iterator[Row]:
    article = _parse(file)
    sections = article.iterfind(".//classifier[@type='taxonomic_classifier']")
    if not any(f"{_text(section)}/".startswith("Top/Opinion/") for section in sections):
        tally.dropped["articles outside Top/Opinion"] += 1
        return
    title = _text(article.find("body/body.head/hedline/hl1"))
    paragraphs = map(_text, article.iterfind(".//block[@class='full_text']/p"))
    text = "\n".join(line for line in paragraphs if not line.startswith("LEAD:") and line != "To the Editor:")
    text = text.replace("''", '"')
    if len(_TOKEN.findall(text)) > MAX_TOKENS:
        tally.dropped[f"articles of more than {MAX_TOKENS} tokens"] += 1
    elif not MIN_SENTENCES <= len(sentences(text)) <= MAX_SENTENCES:
        tally.dropped[f"articles outside {MIN_SENTENCES} to {MAX_SENTENCES} sentences"] += 1
    else:
        name = file.plain_name.removesuffix(".xml")
        yield Row({"id": name, "statement": title, "target": text}, file.name, group=title)


def _parse(file: File) -> Element:
    with files.open_bytes(file) as stream:
        content = stream.read(files.MAX_LINE_CHARACTERS + 1)
    if len(content) > files.MAX_LINE_CHARACTERS:
        raise DataError(f"{file.name}: an article of more than {files.MAX_LINE_CHARACTERS:,} bytes")
    try:
        root = ElementTree.fromstring(content)
    except (ParseError, DefusedXmlException, LookupError, ValueError) as error:
        raise DataError(f"{file.name}: cannot be read as XML: {error}") from None
    if root.tag != "nitf":
        raise DataError(f"{file.name}: the only XML that is read is the NYT corpus's NITF, not <{root.tag}>")
    return root


def _text(element: Element | None) -> str:
    return "" if element is None else " ".join(tidy("".join(element.itertext())).split())
