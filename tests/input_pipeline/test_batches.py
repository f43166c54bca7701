import numpy as np

from input_pipeline.batches import training_order
from input_pipeline.packing import Ladder, deal


def test_each_epoch_is_a_new_shuffle_of_every_example():
    visits = [visit for step in training_order(10, batch_size=4, steps=5, seed=0) for visit in step]
    epochs = [[index for index, epoch in visits if epoch == number] for number in (0, 1)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(10))
    assert epochs[0] != epochs[1]


def test_a_step_depends_on_the_seed_and_not_on_the_length_of_the_run():
    assert training_order(100, 8, 5, seed=0)[4] == training_order(100, 8, 500, seed=0)[4]
    assert training_order(100, 8, 5, seed=0)[4] != training_order(100, 8, 5, seed=1)[4]


def test_dealing_balances_shards():
    assert deal("abcd", [9, 1, 8, 2], shards=2) == [["a", "d"], ["c", "b"]]


def test_a_ladder_holds_every_batch_in_few_shapes_with_little_waste():
    lengths = np.random.default_rng(0).integers(20, 257, (20_000, 8))
    needs = np.stack([lengths.sum(1), lengths.max(1), np.zeros(len(lengths), int)], axis=1)
    ladder, limits = Ladder(needs[:256], rungs=3), (8 * 256, 256, 30)
    shapes = np.array([ladder.fit(need, limits) for need in needs])
    assert (shapes >= needs).all()
    assert (shapes <= limits).all()
    assert len(np.unique(shapes, axis=0)) <= 5
    assert shapes[:, 0].sum() < 1.2 * needs[:, 0].sum()
    assert ladder.fit(limits, limits) == limits
