import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from input_pipeline.errors import DataError


def record(thread, text):
    return {"statement": f"Claim {thread}", "keyphrases": [], "target": f"Reply {text}."}


def targets(splits):
    return {split: sorted(record["target"] for record in records) for split, records in splits.items()}


@pytest.fixture(scope="module")
def split(tmp_path_factory, prepared):
    path = tmp_path_factory.mktemp("splits") / "rows.jsonl"

    def split(rows, **values):
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return prepared(path, **values)

    return split


quick = settings(max_examples=50, derandomize=True, deadline=None, database=None)


@quick
@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 60)), min_size=1, max_size=80))
def test_nothing_leaks_and_every_row_is_kept_or_counted(split, pairs):
    splits, card = split([record(*pair) for pair in pairs])
    kept = [row for records in splits.values() for row in records]
    assert Counter(row["target"] for row in kept) == Counter({f"Reply {text}." for _, text in pairs})
    assert len(kept) + card.get("Dropped", {}).get("duplicates", {"count": 0})["count"] == len(pairs)
    threads = [{row["statement"] for row in records} for records in splits.values()]
    total = len(set.union(*threads))
    assert sum(map(len, threads)) == total
    assert splits["train"] and sum(map(bool, threads)) == min(total, 3)


@quick
@given(st.lists(st.integers(0, 30), min_size=1, max_size=80), st.randoms(use_true_random=False))
def test_the_order_of_rows_does_not_change_the_splits(split, threads, random):
    rows = [record(thread, text) for text, thread in enumerate(threads)]
    assert targets(split(rows)[0]) == targets(split(random.sample(rows, len(rows)))[0])


def test_held_out_splits_get_their_share_and_keep_the_inputs_order(split):
    rows = [record(number // 2, number) for number in range(400)] + [
        record("large", f"x{n}") for n in range(100)
    ]
    splits, _ = split(rows, held_out_share=0.12)
    assert [len(records) for records in splits.values()] == [380, 60, 60]
    order = {row["target"]: index for index, row in enumerate(rows)}
    positions = [order[row["target"]] for row in splits["test"]]
    assert positions == sorted(positions) and positions[0] < 100 and positions[-1] > 300


def test_case_and_punctuation_hide_neither_a_duplicate_nor_a_thread(split):
    rows = [record(n, n) for n in range(10)] + [
        record(n, f"again {n}") | {"statement": f"CLAIM {n}!"} for n in range(10)
    ]
    splits, _ = split([*rows, record(99, 0) | {"target": "reply  0"}])
    assert sorted(row["target"][-2] for row in splits["test"]) == [splits["test"][0]["target"][-2]] * 2
    assert sum(map(len, splits.values())) == 20


def test_a_thread_column_keeps_different_statements_together(split):
    splits, _ = split([record(n, n) | {"thread_id": n // 10} for n in range(100)])
    assert len({row["thread_id"] for row in splits["test"]}) == 1 and len(splits["test"]) == 10


def test_given_splits_of_whole_records_lose_nothing(write, prepared, ready, tmp_path):
    given = {"train": ready(3, 1, 1, 2), "validation": ready(4), "test": ready(1, 5)}
    for name, rows in given.items():
        write(f"{name}.jsonl", rows)
    splits, card = prepared(tmp_path)
    assert splits == given
    assert card["Also in the training split"]["test"] == {"% of statements": 50, "% of targets": 50}


def test_a_raw_text_in_two_given_splits_leaves_the_training_split(write, prepared, tmp_path):
    texts = {"train": ["Buses", "Trams"], "validation": ["Ferries"], "test": ["Trams"]}
    for name, nouns in texts.items():
        write(
            f"{name}.jsonl", [{"title": "Travel", "text": f"{noun} are quick and cheap."} for noun in nouns]
        )
    first_words = {
        name: [row["target"].split()[0] for row in rows] for name, rows in prepared(tmp_path)[0].items()
    }
    assert first_words == texts | {"train": ["Buses"]}


def test_a_corpus_with_no_usable_row_says_why(write, prepared):
    with pytest.raises(
        DataError, match=r"a\.jsonl: gives no records. Dropped: 1 texts with fewer than 5 words"
    ):
        prepared(write("a.jsonl", [{"title": "A", "text": "Too short."}]))
