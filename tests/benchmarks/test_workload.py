import json

import numpy as np
import pytest

from benchmarks.workload import Workload
from planet_jax.config import SAMPLES
from planet_jax.examples import make_examples


def test_synthetic_records_have_the_lengths_of_real_ones():
    workload = Workload.make(data=None, tiny=False)
    vocabulary = workload.vocabulary
    examples = make_examples(workload.records, vocabulary, 256, 256, "train")
    targets = [sum(map(len, example.sentences)) for example in examples]
    assert vocabulary.size == 50265 + 1
    assert np.percentile(targets, [25, 50, 75, 100]) == pytest.approx([116, 162, 187, 220], rel=0.05)
    means = {
        150: targets,
        7: [len(example.sentences) for example in examples],
        93: [len(example.source.tokens(vocabulary)) for example in examples],
        20: [len(example.source.phrases) for example in examples],
    }
    assert [np.mean(values) for values in means.values()] == pytest.approx(list(means), rel=0.05)


def test_a_folder_of_records_takes_their_place():
    workload = Workload.make(data=SAMPLES / "opinion", tiny=True)
    lines = (SAMPLES / "opinion" / "train.jsonl").read_bytes().splitlines()
    assert [record["target"] for record in workload.records] == [json.loads(line)["target"] for line in lines]
