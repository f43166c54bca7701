import itertools
import os

from input_pipeline import parsing


def test_workers_keep_the_order_and_read_only_a_little_ahead(monkeypatch):
    monkeypatch.setattr(parsing, "_BATCH_CHARACTERS", 1)
    monkeypatch.setattr(parsing.loky, "cpu_count", lambda: 2)
    numbers = itertools.count()
    results = parsing.in_parallel(
        lambda texts: [(int(text), os.getpid()) for text in texts], ((n, str(n)) for n in numbers)
    )
    first = list(itertools.islice(results, 50))
    results.close()
    assert [(item, result[0]) for item, result in first] == [(n, n) for n in range(50)]
    assert os.getpid() not in {result[1] for _, result in first}
    assert next(numbers) < 60
