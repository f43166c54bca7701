"""Ordinary spelling for corpora that were released tokenised ("I did n ' t , sadly .")."""

import re

# NLTK's detokeniser knows the Penn Treebank's conventions alone. Each of these corpora has its own.
_SYMBOLS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_TOKENISED = re.compile(r"""\s[.,!?](?:\s|$)|\sn ?' ?t\b|\s['’] ?(?:s|m|re|ve|ll)\b|\s@[-,.]@|-[LR]RB-""")
_PUNCTUATED = re.compile(r"\w{3}[,.!?](?: |$)")
_RULES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r" @([-,.])@ ", r"\1"),  # WikiText
        (r"_ num\b(?: _)?", "_num_"),  # Yelp-dm's stand-in for a number, at times cut short
        (r" ?n ?(['’]) ?t\b", r"n\1t"),
        (r"(?<=\w) (['’]) ?(s|m|d|re|ve|ll|am|clock)\b", r"\1\2"),
        (r"`` ?| ?''", '"'),
        (r'" ?([^"\n]*?) ?"', r'"\1"'),
        (r"(?<!s) ' ([^'\n]{1,80}) '(?= |$)", r" '\1'"),
        (r"(?<=s) (['’])(?= |$)", r"\1"),
        (r"\b(gon|wan) (na)\b|\b(got) (ta)\b", r"\1\2\3\4"),
        (r" ([,;:!?%)\]}”]|\.(?!\w))", r"\1"),
        (r"([$£€#(\[{“]) ", r"\1"),
    )
]


def restore_spelling(text: str) -> str:
    """Text that is not tokenised comes back as it is."""
    signs = len(_TOKENISED.findall(text))
    is_tokenised = signs > 0 and signs >= len(_PUNCTUATED.findall(text))
    return capitalise_i(detokenise(text)) if is_tokenised else text


def mend_clause(clause: str) -> str:
    """Yelp-dm keeps the commas round a cut-out "If …" or "When …", and they give the marker away."""
    text = re.sub(",{2,}", ",", clause).lstrip(", ") or clause
    return text[0].upper() + text[1:]


def capitalise_i(text: str) -> str:
    return re.sub(r"(?<!\S)i(?=[ ',]|$)", "I", text)


def detokenise(text: str) -> str:
    for symbol, bracket in _SYMBOLS.items():
        text = text.replace(symbol, bracket).replace(symbol.lower(), bracket)
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return text
