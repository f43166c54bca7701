"""What readers give to the rest of the pipeline, and the count of what is lost on the way."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from input_pipeline.errors import DataError

Record = dict[str, Any]


@dataclass
class Row:
    """A finished record, or the makings of some: a `statement` and its `target`, a `text`, or `turns`."""

    fields: Record
    place: str  # the file and line, for messages
    group: str = ""  # the thread, document or call, which stays in one split
    chapter: str = ""  # a part of the group, split by where there are too few groups
    split: str = ""  # as the user gave it


@dataclass
class Tally:
    dropped: Counter[str] = field(default_factory=Counter)
    changed: Counter[str] = field(default_factory=Counter)


def expect(container: Any, key: str, kind: type | tuple[type, ...], place: str) -> Any:
    """A value that a release's format promises."""
    if not isinstance(container, dict) or key not in container:
        raise DataError(f"{place}: the field '{key}' is missing")
    if not isinstance(container[key], kind):
        raise DataError(f"{place}: '{key}' has the wrong type: {container[key]!r:.60}")
    return container[key]
