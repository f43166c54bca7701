from benchmarks.table import markdown
from benchmarks.timing import Result, race


def test_contestants_take_turns_and_the_first_place_rotates():
    turns = []

    def contestant(name):
        return lambda repeat: turns.append(f"{name}{repeat}") or 1

    race({name: contestant(name) for name in "ab"}, repeats=3, work="test")
    assert turns == ["a0", "b0", "b1", "a1", "a2", "b2"]


def test_ratios_pair_the_rates_of_one_repeat():
    rates = {"JAX float32": [2.0, 9.0, 4.0], "JAX bfloat16": [1.0] * 3, "Peer float32": [1.0, 3.0, 8.0]}
    table = markdown([Result("Train", "examples/s", rates, compile_seconds=12.3)], facts=[])
    assert "| Train | examples/s | Peer float32 | 3 | 4 | 2.00× (0.50–3.00) | 12 s |" in table


def test_a_rehearsed_turn_runs_twice_and_counts_once():
    calls = []
    rates = race({"a": lambda repeat: calls.append(repeat) or 1}, repeats=2, work="test", rehearse=True)
    assert (calls, len(rates["a"])) == ([0, 0, 1, 1], 2)
