"""A control: the keyphrases joined by spaces. It shows how far overlap scores reward copying."""

from ml_collections import ConfigDict

from planet_jax.texts import Records, Text, TextWriter


class Copier(TextWriter):
    def write(self, records: Records, seed: int) -> list[Text]:
        given = (record.get("keyphrases", ()) for record in records)
        return [Text.unplanned(" ".join(phrases), phrases) for phrases in given]


def train(*_: object) -> None:
    """There is nothing to learn."""


def load(config: ConfigDict, *_: object) -> Copier:
    return Copier(config)
