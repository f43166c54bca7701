"""How many of a plan's words are in its sentence, beside a fixed plan of the corpus's most frequent words.

python scripts/score_plans.py RUN/predictions.jsonl DATA/train.jsonl
"""

import argparse
import re
import statistics
from collections import Counter
from pathlib import Path

from input_pipeline.records import read_records
from input_pipeline.stop_words import STOP_WORDS
from nlg_jax.files import read_json_lines


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", type=Path)
    parser.add_argument("train", type=Path)
    arguments = parser.parse_args()
    targets = (record["target"] for record in read_records(arguments.train, ["target"]))
    counts = Counter(word for target in targets for word in words(target) if word not in STOP_WORDS)
    rows = read_json_lines(arguments.predictions)
    sentences = [sentence for row in rows for sentence in row["sentences"] if sentence["plan"]]
    if not sentences:
        parser.error(f"{arguments.predictions} holds no plans")
    frequent = [word for word, _ in counts.most_common(len(sentences[0]["plan"]))]
    for name, fixed in {"the model's plans": None, " ".join(frequent): frequent}.items():
        hits = (word in words(each["text"]) for each in sentences for word in fixed or each["plan"])
        print(f"{statistics.fmean(hits):.1%} of plan words are in their sentence: {name}")


if __name__ == "__main__":
    main()
