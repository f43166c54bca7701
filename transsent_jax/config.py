"""TransSent's default settings and variants. Quick to import."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from input_pipeline.settings import DIALOGUE_PAIRS, DISCOURSE_PAIRS, default_settings
from nlg_jax import settings

TITLE = "TransSent"
TRANSFER, FREE_TEXT, DIALOGUE = "transfer", "free_text", "dialogue"
# The stages that train a model beside the main one. Each has a section of the config.
ENCODER, JUDGE, HEADS, ADVERSARIAL, FLUENT = "encoder", "judge", "heads", "adversarial", "fluent"
ENCODINGS, PRETRAINING = "encodings", "pretraining"
# What an export leaves out: the stages that only train or score, and any that would hold training text.
NOT_FOR_WRITING, TRAINING_TEXT = (JUDGE, ENCODINGS, PRETRAINING), ()
SAMPLES = Path(__file__).parent / "samples"


def default_config(task: str = TRANSFER) -> ConfigDict:
    values = {
        "paper": "transsent",
        "task": task,
        "system": "transsent",
        "sample": "dialogue" if task == DIALOGUE else "yelp",  # the bundled data, for an empty data.path
        "seed": 0,
        "data": default_settings(DIALOGUE_PAIRS if task == DIALOGUE else DISCOURSE_PAIRS),
        "model": {
            "pretrained": settings.BERT,
            "dropout": 0.1,
            "dtype": "auto",
            "width": 768,
            "positions": 24,  # Eq 2 joins this many
        },
        "loss": {
            "distance_weight": 1.0,  # λ_d
            "ratio_weight": 1.0,  # λ_r
            "transfer_weight": 1.0,  # 0 is Eq 10 as printed
        },
        ENCODER: settings.schedule(epochs=8, batch_size=32, learning_rate=5e-5),
        JUDGE: settings.schedule(epochs=2, batch_size=32, learning_rate=5e-5),
        HEADS: settings.schedule(epochs=20, batch_size=64, learning_rate=3e-3)
        | {"width": 256, "latent": 32, "free_nats": 0.5, "word_dropout": 0.3},
        ADVERSARIAL: settings.schedule(epochs=2, batch_size=64, learning_rate=2e-4),
        FLUENT: {"pretrained": settings.LANGUAGE_MODEL, "vector_epochs": 2.0}
        | settings.schedule(epochs=3, batch_size=32, learning_rate=1e-4),
        **settings.training_settings(epochs=20, batch_size=64, learning_rate=2e-4),
        "decode": {
            "split": "test",
            "top_k": 1,
            "top_p": 1.0,
            "contrast": 0.0,
            "min_tokens": 1,
            "max_tokens": 30,
            "repeats": 1,
            "batch_size": 256,
        },
        "scoring": {"language_model": settings.LANGUAGE_MODEL},
    }
    config = ConfigDict(values).lock()
    config.train.weight_decay = 0.0  # plain Adam
    return config


class Baseline(NamedTuple):
    module: str  # in `baselines/`
    tasks: tuple[str, ...]
    settings: Mapping[str, Any] = MappingProxyType({})


BASELINES = {
    "seq2seq": Baseline("seq2seq", (TRANSFER, FREE_TEXT)),
    "phvm": Baseline("phvm", (TRANSFER, DIALOGUE)),
    "vae": Baseline("vae", (FREE_TEXT,)),
    "cvae": Baseline("vae", (DIALOGUE,)),
    "leakgan": Baseline("leakgan", (FREE_TEXT,), {"decode.top_k": 100}),  # it has no latent to draw
}
SYSTEMS: dict[str, dict[str, Any]] = {
    "transsent": {},
    "printed_loss": {"loss.transfer_weight": 0.0},
    FLUENT: {"decode.top_k": 20, "decode.contrast": 0.5},
    **{name: dict(baseline.settings) for name, baseline in BASELINES.items()},
}
DECODINGS: dict[str, dict[str, Any]] = {}
VARIANTS: dict[str, dict[str, Any]] = {
    **{name: {"system": name} | values for name, values in SYSTEMS.items()},
    # The paper's corpora differ in their text, and in how much of it they hold out.
    "yelp": {"sample": "yelp", "data.held_out_share": 1 / 12},
    "wiki": {"sample": "wiki", "data.held_out_share": 4 / 88},
    "book": {"sample": "book", "data.held_out_share": 30 / 460},
    "tiny": {
        "model.pretrained": settings.TINY,
        "scoring.language_model": settings.TINY,
        "fluent.pretrained": settings.TINY,
        "model.width": 64,
        "heads.width": 64,
        **{f"{section}.max_steps": 30 for section in ("train", ENCODER, JUDGE, HEADS, FLUENT)},
        "adversarial.max_steps": 3,
        **{f"{section}.learning_rate": 1e-3 for section in ("train", ENCODER, JUDGE, FLUENT)},
    },
    "short": {
        "encoder.epochs": 2.0,
        "judge.epochs": 1.0,
        "train.epochs": 10.0,
        "heads.epochs": 10.0,
        "adversarial.epochs": 1.0,
        "fluent.epochs": 2.0,
    },
}
# The brief schedule of a run on the bundled sample.
SAMPLE_SETTINGS = {
    "encoder.epochs": 2.0,
    "encoder.batch_size": 16,
    "judge.epochs": 1.0,
    "judge.batch_size": 16,
    "train.epochs": 12.0,
    "fluent.vector_epochs": 12.0,
    "train.batch_size": 32,
    "train.checkpoint_every": 1000,
    "heads.epochs": 30.0,
    "heads.batch_size": 32,
}

RULES = {
    "task": settings.one_of(TRANSFER, FREE_TEXT, DIALOGUE),
    "system": settings.one_of(*SYSTEMS),
    "sample": settings.one_of("yelp", "wiki", "book", "dialogue"),
    "model.width": settings.at_least(1),
    "model.positions": settings.at_least(2),
    "loss.distance_weight": settings.at_least(0),
    "loss.ratio_weight": settings.at_least(0),
    "loss.transfer_weight": settings.at_least(0),
    **{
        key: rule
        for stage in (ENCODER, JUDGE, HEADS, ADVERSARIAL, FLUENT)
        for key, rule in settings.schedule_rules(stage).items()
    },
    "fluent.vector_epochs": settings.POSITIVE,
    "heads.width": settings.at_least(1),
    "heads.latent": settings.at_least(1),
    "heads.free_nats": settings.at_least(0),
    "heads.word_dropout": settings.BELOW_ONE,
    "decode.contrast": settings.at_least(0),
    "decode.max_tokens": ("from 1 to 1024", lambda value: 1 <= value <= 1024),
}


def objection(system: str, config: ConfigDict) -> str | None:
    """Why `system` cannot run with these settings. A baseline runs on the tasks where the paper has it."""
    if system in BASELINES and config.task not in (tasks := BASELINES[system].tasks):
        return f"{system} runs on {' and '.join(tasks)}, not on {config.task}"
    if system in BASELINES and config.decode.contrast:
        return f"{system} has no translated vector, so it takes no decode.contrast"
    return None


def needs_training_text(config: ConfigDict) -> bool:
    return False


def example_call(config: ConfigDict) -> str:
    calls = {
        TRANSFER: 'generate("I liked the soup", "but")',
        FREE_TEXT: "write()[0]",
        DIALOGUE: 'reply(["Do you have a dog?"], "but")',
    }
    return f"{calls[config.task]}.sentence"
