"""Whole processes, as a user starts them: `generate`, `evaluate`, `--help` and a mistake."""

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import transformers
from flax import nnx

from benchmarks.timing import Result, race
from benchmarks.workload import Workload, random_weights
from nlg_jax import files, run_folder
from nlg_jax.training.checkpoints import Checkpoints
from nlg_jax.training.step import TrainState, parameters
from planet_jax.config import default_config

HERE = Path(__file__).parent
MAIN = HERE.parent / "main.py"
OURS = "JAX float32"
GROWTH_TEXTS, GROWTH_TOKENS = 64, 8


class Process(NamedTuple):
    output: str
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s and {self.gigabytes:.1f} GB"


def run_python(*words: object, status: int = 0, cache: object = None) -> Process:
    """`cache` is a folder for compiled programs. As a user's would, the child starts without huge pages."""
    environment = {name: value for name, value in os.environ.items() if name != "GLIBC_TUNABLES"}
    if cache:
        environment["JAX_COMPILATION_CACHE_DIR"] = str(cache)
    began, command = time.perf_counter(), [sys.executable, *map(str, words)]
    with tempfile.TemporaryFile("w+") as log:
        # A small process in between, or the child's peak memory would start at this one's.
        measured = [sys.executable, str(HERE / "peak_memory.py"), *command]
        done = subprocess.run(measured, env=environment, stdout=subprocess.PIPE, stderr=log, text=True)
        if done.returncode != status:
            log.seek(0)
            raise RuntimeError(f"{command} ended with {done.returncode}: {log.read()[-2000:]}")
    output, _, peak = done.stdout.rstrip().rpartition("\n")
    return Process(output, time.perf_counter() - began, float(peak))


def time_generate(workload: Workload, repeats: int) -> Iterator[Result]:
    config, record = default_config(), workload.records[0]
    tokens = config.decode.max_tokens
    with tempfile.TemporaryDirectory() as name:
        folder = files.to_path(name)
        _store_models(workload, folder)

        def generate(tokens: int, *source: str) -> list[object]:
            lengths = (f"--config.decode.{end}_tokens={tokens}" for end in ("min", "max"))
            return [MAIN, "generate", f"--workdir={folder / 'run'}", *lengths, *source]

        def many(count: int) -> Process:
            files.write_json_lines(folder / "in.jsonl", (workload.records * count)[:count])
            return run_python(*generate(GROWTH_TOKENS, f"--input={folder / 'in.jsonl'}"))

        phrases, text = record.get("keyphrases", []), record["statement"]
        commands = {
            OURS: generate(tokens, f"--statement={text}", *(f"--keyphrase={phrase}" for phrase in phrases)),
            "transformers float32": [
                HERE / "plain_generate.py",
                folder / "peer",
                " ".join([text, *phrases]),
                tokens,
            ],
        }
        cold = run_python(*commands[OURS], cache=folder / "empty").seconds
        for words in commands.values():
            run_python(*words)
        result = _race(f"`generate`, one text of {tokens} tokens", commands, repeats, {})
        _, few, more = map(many, (GROWTH_TEXTS, GROWTH_TEXTS, 10 * GROWTH_TEXTS))
    answers = [
        statistics.median(run_python(MAIN, *words, status=status).seconds for _ in range(5))
        for words, status in ((["--help"], 0), (["--config=argument", "--workdir=.", "--config.sede=1"], 2))
    ]
    yield result._replace(
        notes=(
            f"With nothing compiled yet, `generate` took {cold:.1f} s.",
            f"`generate` on {GROWTH_TEXTS} records, {GROWTH_TOKENS} tokens each, took {few}; "
            f"on ten times as many, {more}.",
            "`--help` answers in {:.2f} s, and a mistyped key in {:.2f} s.".format(*answers),
        )
    )


def time_evaluate(workload: Workload, count: int, repeats: int) -> Iterator[Result]:
    """A prediction is half of its reference and half of another. No two rows have the same texts."""
    texts = [record["target"].encode("ascii", "ignore").decode().split() for record in workload.records]

    def row(number: int) -> dict[str, object]:  # in ASCII, since rouge-score drops other letters
        turn, at = divmod(number, len(texts))
        own, other = texts[at][turn:], texts[(at + turn + 1) % len(texts)]
        prediction = " ".join(own[: len(own) // 2] + other[len(other) // 2 :])
        return {**workload.records[at], "target": " ".join(own), "prediction": prediction}

    outputs: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as folder:
        files.write_json_lines(path := files.to_path(folder) / "rows.jsonl", map(row, range(count)))
        commands = {
            "JAX": [MAIN, "evaluate", f"--input={path}"],
            "NLTK": [HERE / "plain_evaluate.py", path],
        }
        result = _race(f"`evaluate`, {count:,} predictions", commands, repeats, outputs)
    ours, theirs = (json.loads(outputs[name]) for name in commands)
    gap = max(abs(ours[key] - value) for key, value in theirs.items())
    yield result._replace(notes=(f"`evaluate` and the plain loop differ by at most {gap:.1g} in a score.",))


def _race(
    work: str, commands: Mapping[str, Sequence[object]], repeats: int, outputs: dict[str, str]
) -> Result:
    def run(name: str, _repeat: int) -> int:
        outputs[name] = run_python(*commands[name]).output
        return 1

    rates = race({name: functools.partial(run, name) for name in commands}, repeats, work)
    seconds = {name: [1 / rate for rate in each] for name, each in rates.items()}
    return Result(work, "s", seconds, less_is_better=True)


def _store_models(workload: Workload, folder: files.Path) -> None:
    config, run = default_config(), folder / "run"
    workload.backbone.store(run)
    run_folder.claim(run, config, "")
    model = random_weights(nnx.eval_shape(lambda: workload.planet(config, "float32", nnx.Rngs(0))))
    with Checkpoints(run) as checkpoints:
        checkpoints.save(1, TrainState(parameters(model), {"none": model.bart.tokens.bias[...]}), 0.0)
    transformers.BartForConditionalGeneration(workload.torch_config(config)).save_pretrained(folder / "peer")
    transformers.PreTrainedTokenizerFast(tokenizer_object=workload.backbone.tokenizer).save_pretrained(
        folder / "peer"
    )
