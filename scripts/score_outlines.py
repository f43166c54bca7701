"""Writes texts to the outlines of their references, and counts the phrases that are in their own sentence.

python -m scripts.score_outlines RUN DATA/test.jsonl PREDICTIONS.jsonl
"""

import argparse
import statistics
from pathlib import Path

import planet_jax
from input_pipeline.records import read_records
from nlg_jax.evaluation.phrases import phrases_in
from nlg_jax.files import to_path, write_json_lines
from planet_jax.texts import split_sentences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("records", type=Path)
    parser.add_argument("predictions", type=to_path)
    parser.add_argument("--max_tokens", type=int, default=256)
    parser.add_argument("--top_k", type=int, default=10)
    parser.add_argument("--repeat_penalty", type=float, default=0.0)
    arguments = parser.parse_args()
    decode = {key: getattr(arguments, key) for key in ("max_tokens", "top_k", "repeat_penalty")}
    records = [
        {**row, "outline": [phrases_in(each, row["keyphrases"]) for each in split_sentences(row["target"])]}
        for row in read_records(arguments.records, ["statement", "keyphrases", "target"])
    ]
    rows = planet_jax.load(arguments.run, **decode).predict(records)
    write_json_lines(arguments.predictions, rows)
    hits = [
        bool(phrases_in(sentence["text"], [phrase]))
        for row in rows
        for sentence, phrases in zip(row["sentences"], row["outline"], strict=True)
        for phrase in phrases
    ]
    print(f"{statistics.fmean(hits):.1%} of {len(hits):,} phrases are in their own sentence")


if __name__ == "__main__":
    main()
