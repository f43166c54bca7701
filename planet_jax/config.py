"""PLANET's default settings and variants. Quick to import."""

from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from input_pipeline.settings import default_settings
from nlg_jax import settings

TITLE = "PLANET"
COHERENCE = "coherence"  # the judge's stage, and its section of the config
SUGGESTIONS, INDEX = "suggestions", "index"
# What an export leaves out: the stages that only score, and unless asked, those that hold training text.
NOT_FOR_WRITING, TRAINING_TEXT = (COHERENCE,), (SUGGESTIONS, INDEX)
NEGATIVES = ("shuffle", "replace", "different", "mask")
SAMPLES = Path(__file__).parent / "samples"


def default_config() -> ConfigDict:
    values = {
        "paper": "planet",
        "system": "planet",
        "sample": "argument",  # the bundled data that runs when data.path is empty
        "seed": 0,
        "data": default_settings("planned_text"),
        "model": {
            "pretrained": settings.BART,
            "dropout": 0.1,
            "dtype": "auto",
            "selection": True,
            "max_source_tokens": 256,
            "max_target_tokens": 256,
        },
        "loss": {
            "bow_weight": 0.2,  # α; 0 also removes the BOW head
            "bow_reduction": "mean",
            "contrastive_weight": 0.2,  # β; 0 also removes the coherence head
            "margin": 0.5,
            "negatives": dict.fromkeys(NEGATIVES, True),
        },
        **settings.training_settings(epochs=18, batch_size=8, learning_rate=5e-5),
        COHERENCE: {"pretrained": settings.BERT}
        | settings.schedule(epochs=3, batch_size=0, learning_rate=2e-5),
        "hierplan": {"width": 256} | settings.schedule(epochs=30, batch_size=16, learning_rate=3e-3),
        "decode": {
            "split": "test",
            "top_k": 10,
            "top_p": 0.9,
            "min_tokens": 0,
            "max_tokens": 150,
            "repeats": 3,
            "batch_size": 64,
            "cover": False,
            "cover_strength": 1.0,
            "repeat_penalty": 0.0,  # in nats
            "candidates": 1,
            "suggest": "missing",  # when keyphrases are taken from similar training statements
        },
        "scoring": {"language_model": settings.LANGUAGE_MODEL},
    }
    return ConfigDict(values).lock()


def negative_kinds(loss: ConfigDict) -> tuple[str, ...]:
    return tuple(kind for kind in NEGATIVES if loss.contrastive_weight and loss.negatives[kind])


_NO_CL = {"loss.contrastive_weight": 0.0, "train.epochs": 15.0}
_PLAIN = _NO_CL | {"model.selection": False, "loss.bow_weight": 0.0}
# Each is a module in `baselines/`, with the settings that it changes.
BASELINES: dict[str, dict[str, Any]] = {
    "copy": {},
    "retrieval": {},
    "hierplan": {},
    "ssplanner": _NO_CL | {"model.selection": False},
    "sepplan": _PLAIN,
}
SYSTEMS: dict[str, dict[str, Any]] = {
    "planet": {},
    "no_cl": _NO_CL,
    "no_sel": _NO_CL | {"model.selection": False},
    "no_bow": _NO_CL | {"loss.bow_weight": 0.0},
    "fullseq2seq": _PLAIN,
    **{f"no_{kind}": {f"loss.negatives.{kind}": False} for kind in NEGATIVES},
    **BASELINES,
}
# Other ways to decode, which go with any system's weights.
DECODINGS: dict[str, dict[str, Any]] = {
    "best": {
        "decode.cover": True,
        "decode.cover_strength": 0.1,
        "decode.repeat_penalty": 0.75,
        "decode.top_k": 2,
        "decode.candidates": 4,
    },
    "unaided": {"decode.suggest": "always"},
}
VARIANTS: dict[str, dict[str, Any]] = {
    **{name: {"system": name} | values for name, values in SYSTEMS.items()},
    **DECODINGS,
    "tiny": {
        "model.pretrained": settings.TINY,
        "scoring.language_model": settings.TINY,
        "coherence.pretrained": settings.TINY,
        "coherence.learning_rate": 1e-3,
        "hierplan.width": 64,
        **{f"{section}.max_steps": 30 for section in ("train", COHERENCE, "hierplan")},
        "train.learning_rate": 1e-3,
        "decode.repeats": 1,
    },
    "short": {
        "train.max_steps": 200,
        "train.learning_rate": 1e-4,
        "train.warmup_steps": 20,
        "train.checkpoint_every": 100,
        "coherence.max_steps": 200,
        "hierplan.epochs": 3.0,  # about as long as BART's 200 steps
        "decode.repeats": 1,
    },
}
# The brief schedule of a run on the bundled sample.
SAMPLE_SETTINGS = {
    "coherence.pretrained": "",  # too few texts to train a judge
    "train.epochs": 4.0,
    "train.learning_rate": 1e-4,
    "train.log_every": 2,
    "train.checkpoint_every": 21,
    "decode.repeats": 1,
}

RULES = {
    "system": settings.one_of(*SYSTEMS),
    "sample": settings.one_of("argument", "opinion"),
    "model.max_source_tokens": settings.at_least(8),
    "model.max_target_tokens": settings.at_least(8),
    "loss.bow_weight": settings.at_least(0),
    "loss.bow_reduction": settings.one_of("mean", "sum"),
    "loss.contrastive_weight": settings.at_least(0),
    "loss.margin": settings.at_least(0),
    "decode.candidates": ("from 1 to 256", lambda value: 1 <= value <= 256),
    "decode.cover_strength": settings.at_least(0),
    "decode.repeat_penalty": settings.at_least(0),
    "decode.suggest": settings.one_of("missing", "always", "never"),
    "hierplan.width": settings.at_least(2),
    **settings.schedule_rules(COHERENCE),
    "coherence.batch_size": settings.at_least(0),  # 0 takes train.batch_size
    **settings.schedule_rules("hierplan"),
}


def is_guided(decode: ConfigDict) -> bool:
    return bool(decode.cover or decode.repeat_penalty or decode.candidates > 1)


def objection(system: str, config: ConfigDict) -> str | None:
    """Why `system` cannot run with these settings."""
    if is_guided(config.decode) and system in ("copy", "retrieval"):
        return f"{system} samples nothing, so it takes none of decode.{{cover,repeat_penalty,candidates}}"
    return None


def needs_training_text(config: ConfigDict) -> bool:
    return config.system == "retrieval" or config.decode.get("suggest") == "always"


def example_call(config: ConfigDict) -> str:
    return 'generate("Cities should ban cars", ["bus lanes", "small shops"]).text'
