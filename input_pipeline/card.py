"""The data card: the papers' table of statistics for this data, and what was dropped or changed."""

import contextlib
import json
import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from input_pipeline.errors import DataError
from input_pipeline.rows import Record, Tally
from input_pipeline.settings import LIST_FIELDS, PLANNED_TEXT, RECORD_FIELDS, SPLITS, Settings
from input_pipeline.spool import Spool

logger = logging.getLogger(__name__)

CARD_FILE = "data_card.json"
FORMAT_VERSION = 1  # of a prepared folder

Card = dict[str, dict[str, dict[str, object]]]  # heading, row, column
SIZES = "Data"
_COLUMN_NAMES = {"keyphrases": "keyphrases", "context": "context turns"}


def make_card(spool: Spool, settings: Settings, tally: Tally) -> Card:
    sizes = {split: _statistics((record for _, record in spool.records(split)), settings) for split in SPLITS}
    texts = ("statements", "targets") if settings.kind == PLANNED_TEXT else ("heads", "tails")
    card: Card = {
        SIZES: sizes,
        "Also in the training split": {
            split: {
                f"% of {name}": round(100 * share, 1)
                for name, share in zip(texts, spool.shares_also_in_training(split), strict=True)
            }
            for split in SPLITS[1:]
        },
        "Dropped": {reason: {"count": count} for reason, count in tally.dropped.most_common() if count},
        "Changed": {change: {"count": count} for change, count in tally.changed.most_common() if count},
    }
    return {heading: rows for heading, rows in card.items() if rows}


def _statistics(records: Iterable[Record], settings: Settings) -> dict[str, object]:
    measured = [field for field in RECORD_FIELDS[settings.kind] if field not in ("id", "marker")]
    totals, markers, count = Counter[str](), Counter[str](), 0
    for record in records:
        count += 1
        for field in measured:
            totals[field] += len(record[field] if field in LIST_FIELDS else record[field].split())
        if settings.kind != PLANNED_TEXT:
            markers[record["marker"]] += 1
    means = {
        _COLUMN_NAMES.get(field, f"{field} words"): round(totals[field] / max(count, 1), 1)
        for field in measured
    }
    by_marker = {} if settings.kind == PLANNED_TEXT else {word: markers[word] for word in settings.markers}
    return {"records": count, **means, **by_marker}


def log_card(card: Card) -> None:
    lines = []
    for heading, rows in card.items():
        lines.append(heading)
        for name, cells in rows.items():
            values = (
                f"{value:,}" if column == "count" else f"{column} {value:,}"
                for column, value in cells.items()
            )
            lines.append(f"  {name}: {', '.join(values)}")
    logger.info("\n".join(lines))


def check_version(folder: Path) -> None:
    """Refuses a folder that a later release prepared. Anybody else's folder passes."""
    with contextlib.suppress(OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        if json.loads((folder / CARD_FILE).read_bytes())["format_version"] > FORMAT_VERSION:
            raise DataError(f"{folder} was prepared by a newer release; upgrade to open it")
