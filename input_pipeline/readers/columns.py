"""Works out which of a table's columns holds which field."""

import functools
import re
from collections.abc import Collection, Iterable, Sequence

from input_pipeline.errors import DataError

_TEXT = ("text", "target", "tgt", "body", "content", "article")
_USUAL_NAMES = {
    "id": ("id",),
    "statement": ("statement", "title", "prompt", "headline", "claim"),
    "target": (*_TEXT, "reference", "reply", "response", "argument"),
    "keyphrases": ("keyphrases", "key_phrases", "keyphrase", "keywords", "key_words", "kp_set_str"),
    "prediction": ("prediction",),
    "head": ("head", "s1", "sentence1"),
    "marker": ("marker", "label", "connective"),
    "tail": ("tail", "s2", "sentence2"),
    "context": ("context", "history"),
    "text": (*_TEXT, "review", "review_text", "paragraph", "sentence"),
    "turns": ("turns", "dialog", "dialogue", "utterances"),
    "thread": ("thread", "thread_id", "document_id", "doc_id", "conversation_id", "dialogue_id"),
    "split": ("split",),
}


class Columns:
    def __init__(self, chosen: Sequence[str] = ()) -> None:
        """`chosen` holds the user's "field=column" entries, which go before the usual names."""
        self._chosen: dict[str, str] = {}
        for entry in chosen:
            field, _, column = entry.partition("=")
            if _folded(field) not in _USUAL_NAMES or not column.strip():
                raise DataError(
                    f"data.columns has '{entry}', but takes FIELD=COLUMN, "
                    f"where FIELD is one of {', '.join(_USUAL_NAMES)}"
                )
            self._chosen[_folded(field)] = column.strip()

    def count_fields(self, names: Iterable[str]) -> int:
        """How many of `names` could be a field's."""
        known = {name for field in _USUAL_NAMES for name in self._names_for(field)}
        return len(known & {_folded(name) for name in names})

    def find(self, field: str, names: Collection[str], place: str) -> str | None:
        """The column that holds `field`. Its own name wins over its other usual names."""
        wanted = self._names_for(field)
        matches = [name for name in names if _folded(name) in wanted]
        matches = [name for name in matches if _folded(name) == field] or matches
        if len(matches) > 1:
            raise DataError(
                f"{place}: both '{matches[0]}' and '{matches[1]}' could be the {field}. "
                f"Rename one, or choose with data.columns={field}={matches[0]}"
            )
        if not matches and field in self._chosen:
            raise self.missing(field, names, place)
        return matches[0] if matches else None

    def missing(self, field: str, names: Iterable[str], place: str) -> DataError:
        found = ", ".join(f"'{name}'" for name in names)
        wanted = self._chosen.get(field, field)
        others = [name for name in self._names_for(field) if name != _folded(wanted)]
        also = f" It may also be called {', '.join(others)}." if others else ""
        return DataError(f"{place}: the field '{wanted}' is missing. The row has {found:.200}.{also}")

    def _names_for(self, field: str) -> Sequence[str]:
        if field in self._chosen:
            return [_folded(self._chosen[field])]
        taken = {_folded(column) for column in self._chosen.values()}
        return [name for name in _USUAL_NAMES.get(field, (field,)) if name not in taken]


@functools.lru_cache(maxsize=1024)  # the same few names come with every row
def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())
