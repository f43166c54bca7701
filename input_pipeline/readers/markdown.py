"""The author's own prose out of a post in Markdown."""

import html
import re

from markdown_it import MarkdownIt
from markdown_it.token import Token

from input_pipeline.rows import Tally

# Indented paragraphs are prose more often than code, and "<s>" in a text stays text.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("code")
_NOT_PROSE = ("blockquote", "table", "heading")
_HTML_BLOCK = re.compile(r"</?(?:br|p|div|li|ul|ol) ?/?>", re.IGNORECASE)
_HTML_INLINE = re.compile(r"</?(?:a|b|i|u|em|strong|span)(?: [^<>]{0,500})?>", re.IGNORECASE)
_ADDRESS = re.compile(r"\(?\b(?:https?://|www\.)\S*[^\s.,;:!?]")
_EDIT_NOTE = re.compile(r"\W{0,3}edit ?\d{0,2} ?:", re.IGNORECASE)


def strip_markdown(post: str, tally: Tally) -> str:
    """One paragraph a line, without quotations, code, tables, headings, addresses or notes of edits."""
    if post in ("[deleted]", "[removed]"):
        return ""
    source = _HTML_INLINE.sub("", _HTML_BLOCK.sub("\n\n", html.unescape(post)))  # Reddit stores ">" as "&gt;"
    paragraphs, depth = [], 0
    for token in _PARSER.parse(source):
        if token.type.startswith(_NOT_PROSE):
            depth += token.nesting
        elif token.type == "inline" and not depth:
            paragraph = " ".join(_ADDRESS.sub("", _words_of(token.children or [])).split())
            if any(map(str.isalnum, paragraph)) and not _EDIT_NOTE.match(paragraph):
                paragraphs.append(paragraph)
    if " ".join(paragraphs).split() != post.split():
        tally.changed["texts that lost quotations, links or Markdown"] += 1
    return "\n".join(paragraphs)


def _words_of(tokens: list[Token]) -> str:
    """Empty for a paragraph that is only a link: its text is somebody else's title."""
    pieces, has_own_words = [], False
    in_link = struck_out = 0
    for token in tokens:
        in_link += token.nesting * (token.tag == "a")
        struck_out += token.nesting * (token.tag == "s")
        if token.type in ("softbreak", "hardbreak"):
            pieces.append(" ")
        elif token.type in ("text", "code_inline") and not struck_out:
            pieces.append(token.content)
            has_own_words |= not in_link and any(map(str.isalnum, token.content))
    return "".join(pieces) if has_own_words else ""
