import numpy as np

from nlg_jax.inference import map_arrays, map_rows


def test_rows_come_back_in_order_from_a_few_shapes():
    rng, shapes, capacities = np.random.default_rng(0), set(), []
    rows = [rng.integers(1, 99, length).tolist() for length in rng.integers(1, 52, 2000)]

    def network(_, ids, mask, capacity):
        assert mask.sum() <= capacity
        shapes.add((ids.shape, capacity))
        capacities.append(capacity)
        return np.sum(ids, axis=1, where=mask)

    assert map_rows(network, None, rows, max_width=51) == [sum(row) for row in rows]
    assert len({shape for shape, _ in shapes}) == 4 and len(shapes) <= 12
    assert sum(capacities) < 1.05 * sum(map(len, rows))
    assert map_rows(network, None, [], max_width=51) == []


def test_arrays_of_any_length_are_batched():
    x = np.arange(600.0).reshape(300, 2)
    np.testing.assert_array_equal(map_arrays(lambda scale, x: scale * x, 2, x), 2 * x)
