"""The tree itself, with threads for workers."""

import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import hashlearn.cluster
from hashlearn import InputError
from hashlearn.cluster import communicator, wire
from hashlearn.cluster.coordinator import Coordinator
from hashlearn.errors import ClusterError


@pytest.fixture
def on_workers(monkeypatch):
    monkeypatch.setenv("HASHLEARN_SECRET", "secret")

    def run(count, work, before=lambda address: None):
        def worker(shard):
            with hashlearn.cluster.join(str(coordinator.address), shard, count) as group:
                return work(group)

        with closing(Coordinator(wire.Address("127.0.0.1", 0), b"secret")) as coordinator:
            before(coordinator.address)
            with ThreadPoolExecutor(count) as pool:
                return [each.exception() or each.result() for each in [pool.submit(worker, n) for n in range(count)]]

    return run


def numbers(rank, length):
    return np.random.default_rng(rank).normal(size=length).astype(np.float32)


@pytest.mark.parametrize(("count", "length"), [(1, 5), (2, 0), (5, 300_001), (64, 70_000)])
def test_sums_are_right_and_the_same_bits_everywhere_and_every_time(on_workers, count, length):
    sums = [each for _ in range(2) for each in on_workers(count, lambda g: g.allreduce(numbers(g.rank, length)))]
    assert len({each.tobytes() for each in sums}) == 1
    np.testing.assert_allclose(sums[0], sum(numbers(rank, length).astype(float) for rank in range(count)), atol=1e-4)


def test_any_worker_can_broadcast_and_views_are_filled_in_place(on_workers):
    def work(group):
        table = np.full((3, 4), group.rank)
        group.allreduce(table[:, 1], "max")
        return table[0].tolist(), [group.broadcast(numbers(group.rank, 100_000), root)[-1] for root in range(6)]

    expected = [numbers(root, 100_000)[-1] for root in range(6)]
    assert on_workers(6, work) == [([rank, 5, rank, rank], expected) for rank in range(6)]


def test_gathering_and_uniting(on_workers):
    def work(group):
        marks = np.zeros(1 << 12, np.uint8)
        marks[[7, 1000 * group.rank + 63]] = 9
        parts = communicator.gathered(group, np.arange(group.rank, dtype=float))
        return communicator.united(group, marks).tolist(), [part.tolist() for part in parts]

    assert on_workers(3, work) == [([7, 63, 1063, 2063], [[], [0], [0, 1]])] * 3


def test_calls_that_differ_are_an_error_and_not_a_wrong_sum(on_workers):
    first, second = on_workers(2, lambda group: group.allreduce(np.zeros(4 + group.rank)))
    assert isinstance(first, InputError) and "shard 0 has 4 items of '<f8' to sum, and shard 1 5 items" in str(first)
    assert isinstance(second, ClusterError) and "calls differ" in str(second)


def test_an_error_in_one_workers_own_code_reaches_the_others(on_workers):
    errors = on_workers(4, lambda group: group.allreduce(np.array([1 / (group.rank - 3)])))
    assert all(isinstance(each, ClusterError) and "shard 3: ZeroDivisionError" in str(each) for each in errors[:3])


def test_a_slow_worker_is_not_taken_for_dead(on_workers, monkeypatch):
    monkeypatch.setattr(wire, "SILENCE_SECONDS", 1.5)
    assert on_workers(2, lambda group: (time.sleep(2.5 * group.rank), group.allreduce(np.ones(1))[0])[1]) == [2, 2]


def test_malformed_messages_disturb_nothing_even_from_those_who_know_the_secret(on_workers):
    def meddle(address):
        for first in {}, {"shard": 5, "shards": 2, "terms": {}, "address": ["a", 1], "deadline": None}, {"shard": []}:
            with wire.call(address, b"secret", first) as connection:
                assert connection.recv(1) == b""
        with socket.create_connection(address) as stranger:
            stranger.sendall(struct.pack("<IQ", 2**32 - 1, 2**63) * 9)

    assert on_workers(2, lambda group: group.allreduce(np.ones(1))[0], meddle) == [2, 2]
