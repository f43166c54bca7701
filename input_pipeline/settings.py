"""The values of `config.data`."""

from typing import Any

_DEFAULTS: dict[str, dict[str, Any]] = {
    "planned_text": {},
}


def default_settings(kind: str) -> dict[str, Any]:
    return {"kind": kind, "path": "", **_DEFAULTS[kind]}
