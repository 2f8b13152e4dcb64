"""The tree's messages: strangers without the secret, and broken workers, coordinators and neighbours with it.

Everything listens on loopback, and a call to any address but that of a listener made here is refused on the spot.
"""

import json
import socket
import struct
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from random import Random
from typing import Any
from unittest import mock

import numpy as np

from fuzzing import Check
from fuzzing.tools import given, mutated, mutated_json
from hashlearn.cluster import link, wire
from hashlearn.cluster.communicator import Superseded
from hashlearn.cluster.coordinator import Coordinator
from hashlearn.cluster.link import Link, Membership
from hashlearn.cluster.tree import Tree
from hashlearn.cluster.wire import LOOPBACK, Address, Listener

_SECRET, _ANY_PORT = b"the secret of this fuzzer", Address(LOOPBACK, 0)
_FROM_WORKER = [
    {"kind": "beat", "waiting": True, "busy": False},
    {"kind": "offer", "topic": "plan", "offer": [1]},
    {"kind": "join", "trouble": None},
    {"kind": "join", "trouble": "x"},
    {"kind": "deposit", "name": "model"},
    {"kind": "done"},
    {"kind": "error", "cause": "x", "mistake": True, "final": False},
]
_KINDS = ("beat", "offer", "join", "deposit", "done", "error", "welcome", "offers", "tree", "dissolved", "ended")


def _frame(text: bytes) -> bytes:
    return struct.pack("<IQ", len(text), 0) + text


def _damaged(message: Any, random: Random, damage: float) -> bytes:
    way = random.random() / damage
    text = json.dumps(mutated_json(message, random, _KINDS)[0] if way < 0.8 else message).encode()
    text = random.choice((b"[" * 5000, b"[]", b"null", mutated(text, random))) if 0.8 <= way < 0.9 else text
    return mutated(_frame(text), random) if 0.9 <= way < 1 else _frame(text)


def _say(connection: socket.socket, data: bytes, pause: float = 0) -> None:
    """And wait until the other end has dealt with it."""
    with closing(connection), suppress(OSError):
        connection.sendall(data)
        time.sleep(pause)
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(1 << 16):
            pass


def _sum_among_strangers(random: Random, listening: Callable[[], list[Address]], log: list[Any]) -> None:
    def worker(shard: int) -> Any:
        def work(tree: Any) -> Any:
            for address, data in zip(listening() * 9, noise if shard == 0 else [], strict=False):
                _say(socket.create_connection(address), data)
            tree.allreduce(total := np.full(3, shard + 1))
            return total.tolist()

        with Link(Membership(coordinator.address, shard, 2, _SECRET), {}) as venue:
            return venue.together(work)

    log += (
        noise := [
            random.randbytes(random.choice((0, 63, 64))) + _damaged({"kind": "done"}, random, 1) for _ in "abcdef"
        ]
    )
    with closing(coordinator := Coordinator(_ANY_PORT, _SECRET)), ThreadPoolExecutor(2) as pool:
        sums = [each.exception() or each.result() for each in [pool.submit(worker, shard) for shard in (0, 1)]]
    assert sums == [[3, 3, 3]] * 2


def _broken_workers(random: Random, _: object, log: list[Any]) -> None:
    coordinator = Coordinator(_ANY_PORT, _SECRET, keep=lambda name, file: None)
    shards, callers = random.randint(1, 3), []
    with closing(coordinator):
        for number in range(random.randint(1, 4)):
            hello = {
                "shard": number % shards,
                "shards": shards,
                "terms": {"a": "b"},
                "deadline": 60,
                "address": ["", 0],
            }
            hello = mutated_json(hello, random)[0] if random.random() < 0.3 else hello
            data = b"".join(_damaged(random.choice(_FROM_WORKER), random, 0.2) for _ in range(random.randint(1, 8)))
            log.append((hello, data))
            callers.append(wire.call(coordinator.address, _SECRET, hello))
            with suppress(OSError):
                callers[-1].sendall(data)
        for caller in callers:
            _say(caller, b"")
        with coordinator._changed:
            coordinator._enforce_deadline()
    coordinator.wait()


def _broken_coordinator(random: Random, _: object, log: list[Any]) -> None:
    def serve(connection: socket.socket, hello: Any) -> None:
        """The second call of the worker finds the job over."""
        data = b"" if "token" in hello else scripts.pop() if scripts else _frame(json.dumps(over).encode())
        _say(connection, data, pause=0.003)  # for the worker to act on it

    over, shards, scripts = {"kind": "ended", "cause": "over", "mistake": False}, random.randint(1, 2), []
    with closing(server := Listener(_ANY_PORT, _SECRET, serve)):
        messages = [
            {"kind": "welcome", "deadline": 60, "keeps": False},
            {"kind": "offers", "topic": "plan", "offers": [1] * shards},
            {"kind": "tree", "token": "t", "parent": list(server.address)},
            {"kind": "news", "text": "x"},
            random.choice(({"kind": "dissolved", "cause": "x"}, {"kind": "ended", "cause": None, "mistake": False})),
        ]
        scripts.append(b"".join(_damaged(each, random, 0.3) for each in messages[: random.randint(1, 5)]))
        log += scripts
        with suppress(Superseded), Link(Membership(server.address, shards - 1, shards, _SECRET), {}) as venue:
            assert len(venue.exchange("plan", 1)) == shards
            venue.together(lambda tree: tree.allreduce(np.zeros(3)))


def _broken_neighbour(random: Random, _: object, log: list[Any]) -> None:
    rank, array = random.randint(0, 1), np.zeros(random.choice((0, 3, 5000, 70_000)))
    with socket.create_server(_ANY_PORT) as server:
        theirs, ours = socket.create_connection(server.getsockname()), server.accept()[0]
    call = b"" if rank else struct.pack("<16s8sQ", b"sum", b"<f8", array.size)
    log.append(head := mutated(call + bytes(9), random))
    with ThreadPoolExecutor(1) as pool, closing(tree := Tree(rank, 2, {1 - rank: ours})):
        pool.submit(_say, theirs, head + bytes(random.choice((0, min(array.nbytes, 50_000)))))
        tree.allreduce(array)


@contextmanager
def _only_our_own() -> Iterator[Callable[[], list[Address]]]:
    servers, create_server, connect = weakref.WeakSet(), socket.create_server, socket.create_connection
    lock = threading.Lock()

    def noted(*arguments: Any, **options: Any) -> socket.socket:
        with lock:
            servers.add(server := create_server(*arguments, **options))
        return server

    def listening() -> list[Address]:
        found = []
        with lock:
            for server in servers:
                with suppress(OSError):
                    found.append(Address(*server.getsockname()))
        return found

    def guarded(address: Any, *arguments: Any) -> socket.socket:
        if tuple(address) not in listening():
            raise ConnectionRefusedError("this is none of the fuzzer's listeners")
        return connect(address, *arguments)

    with mock.patch.multiple(socket, create_server=noted, create_connection=guarded):
        yield listening


def tree() -> Check:
    def check(random: Random) -> None:
        play = random.choice((_sum_among_strangers, _broken_neighbour, *[_broken_workers, _broken_coordinator] * 3))
        log, uncaught = [play.__name__], []
        with (
            mock.patch.object(threading, "excepthook", lambda failure: uncaught.append(failure.exc_value)),
            mock.patch.object(link, "_RETRY_SECONDS", 0.001),
            _only_our_own() as listening,
            given(log),
        ):
            try:
                play(random, listening, log)
            finally:
                if uncaught:
                    raise uncaught[0]

    return check
