"""RETRIEVAL (Stab et al., 2018): the training text that is nearest to the input by TF-IDF."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from nlg_jax import files, hosts
from nlg_jax.stages import Stages, stage_folder
from planet_jax.backbone import Backbone
from planet_jax.config import INDEX
from planet_jax.similarity import Index
from planet_jax.texts import Records, Text, TextWriter

TEXTS = "texts.jsonl"


class Retriever(TextWriter):
    def __init__(self, config: ConfigDict, known: Records) -> None:
        super().__init__(config)
        self._known, self._index = known, Index(f"{row['statement']} {row['target']}" for row in known)

    def write(self, records: Records, seed: int) -> list[Text]:
        nearest = [int(each.argmax()) for each in self._index.similarities(list(map(_query, records)))]
        return [
            Text.unplanned(self._known[at]["target"], record.get("keyphrases", ()))
            for at, record in zip(nearest, records, strict=True)
        ]


def _query(record: Mapping[str, Any]) -> str:
    return " ".join([record["statement"], *record.get("keyphrases", ())])


def train(config: ConfigDict, splits: Mapping[str, Records], stages: Stages, backbone: Backbone) -> None:
    """Keeps the training texts in the run, so that it opens without its data."""
    rows = ({field: row[field] for field in ("statement", "target")} for row in splits["train"])
    stages.do(
        INDEX, None, lambda folder: hosts.on_leader(lambda: files.write_json_lines(folder / TEXTS, rows))
    )


def load(config: ConfigDict, folder: files.Path, backbone: Backbone) -> Retriever:
    return Retriever(config, files.read_json_lines(stage_folder(folder, INDEX) / TEXTS))
