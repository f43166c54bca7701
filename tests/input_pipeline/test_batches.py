import numpy as np

from input_pipeline.batches import training_order
from input_pipeline.collation import Collator
from input_pipeline.packing import Ladder, pad_rows


def test_each_epoch_is_a_new_shuffle_of_every_example():
    visits = [visit for step in training_order(10, batch_size=4, steps=5, seed=0) for visit in step]
    epochs = [[index for index, epoch in visits if epoch == number] for number in (0, 1)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(10))
    assert epochs[0] != epochs[1]


def test_a_step_depends_on_the_seed_and_not_on_the_length_of_the_run():
    assert training_order(100, 8, 5, seed=0)[4] == training_order(100, 8, 500, seed=0)[4]
    assert training_order(100, 8, 5, seed=0)[4] != training_order(100, 8, 5, seed=1)[4]


class Padded:
    load = staticmethod(len)

    def needs(self, rows):
        return (max(map(len, rows)),)

    def limits(self, examples):
        return (99,)

    def collate(self, rows, examples, sizes):
        return pad_rows(rows, (examples, *sizes), 0)


def test_shards_are_balanced_and_each_host_builds_its_own_in_the_shape_of_all():
    rows = [[1] * 9, [2], [3] * 8, [4] * 2]
    whole = Collator(Padded(), [rows], 1, batch_size=4, shards=2)(rows)
    assert whole[:, :, 0].tolist() == [[1, 4], [3, 2]]
    np.testing.assert_array_equal(Collator(Padded(), [rows], 1, 4, shards=2, own=[1])(rows), whole[1:])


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
