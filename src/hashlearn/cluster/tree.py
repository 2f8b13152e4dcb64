"""AllReduce over a binary tree of sockets. Shard i has the children 2i + 1 and 2i + 2.

An array goes up in chunks, each node adding its children in order, while the finished chunks already come down.
So the same shards always give the same bits.
"""

import socket
import struct
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hashlearn.cluster.communicator import Broken, Reduction
from hashlearn.cluster.wire import hang_up, why
from hashlearn.errors import InputError

_CHUNK_BYTES = 1 << 18  # stays in the cache from socket to sum to socket
_CALL = struct.Struct("<16s8sQ")  # what a worker was asked to do, the type of its array, and its length
_COMBINE = {"sum": np.add, "max": np.maximum, "min": np.minimum, "or": np.bitwise_or}
# A machine that stops answering is noticed within 8 s. Its kernel answers for a worker that is only slow,
# as long as its buffer has room; so more than a few bytes are sent only once every worker is there to take them.
_KEEPALIVE = {"TCP_KEEPIDLE": 2, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 6, "TCP_USER_TIMEOUT": 8000}
_FEW_BYTES = 1 << 14


def parent_of(shard: int) -> int:
    return (shard - 1) // 2


def children_of(shard: int, shards: int) -> range:
    return range(2 * shard + 1, min(2 * shard + 3, shards))


class _Edge:
    def __init__(self, shard: int, connection: socket.socket) -> None:
        self.shard, self.connection = shard, connection
        connection.settimeout(None)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in _KEEPALIVE.keys() & vars(socket).keys():
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])

    def send(self, data: Any) -> None:
        try:
            self.connection.sendall(data)
        except OSError as error:
            raise self._lost(error) from None

    def fill(self, array: NDArray[Any]) -> None:
        room = array.view(np.uint8).data
        try:
            while room:
                if not (count := self.connection.recv_into(room, 0, socket.MSG_WAITALL)):
                    raise ConnectionError("the connection closed")
                room = room[count:]
        except OSError as error:
            raise self._lost(error) from None

    def _lost(self, error: OSError) -> Broken:
        return Broken(f"shard {self.shard} is out of reach: {why(error)}")


class Tree:
    """No wait here has a deadline of its own: whoever watches over the workers calls `abort`."""

    def __init__(self, rank: int, size: int, neighbours: Mapping[int, socket.socket]) -> None:
        self.rank, self.size = rank, size
        self.is_waiting = False
        self.chunks_done = 0
        self._edges = [_Edge(*each) for each in sorted(neighbours.items())]
        self._parent = self._edges[0] if rank else None
        self._children = self._edges[1:] if rank else self._edges
        self._incoming = np.empty(_CHUNK_BYTES, np.uint8)
        self._helper = ThreadPoolExecutor(1)

    def allreduce(self, array: NDArray[Any], reduction: Reduction = "sum") -> None:
        with self._calling(reduction, array):
            self._reduce(array.reshape(-1), _COMBINE[reduction])

    def broadcast(self, array: NDArray[Any], root: int = 0) -> None:
        with self._calling(f"from {root}", array, from_below=root > 0):
            towards_root = root
            while towards_root > self.rank and parent_of(towards_root) != self.rank:
                towards_root = parent_of(towards_root)
            below = next((edge for edge in self._children if edge.shard == towards_root), self._parent)
            source = None if root == self.rank else below
            self._pass_on(_chunks(array.reshape(-1)), source, [edge for edge in self._edges if edge is not source])

    def abort(self) -> None:
        """From any thread."""
        for edge in self._edges:
            hang_up(edge.connection)

    def close(self) -> None:
        self.abort()
        self._helper.shutdown()
        for edge in self._edges:
            edge.connection.close()

    @contextmanager
    def _calling(self, action: str, array: NDArray[Any], from_below: bool = False) -> Iterator[None]:
        """Workers that have fallen out of step must not sum each other's unrelated bytes."""
        ours = _CALL.pack(action.encode(), array.dtype.str.encode(), array.size)
        self.is_waiting = True
        try:
            for child in self._children:
                child.fill(theirs := np.empty(_CALL.size, np.uint8))
                if theirs.tobytes() != ours:
                    calls = f"shard {self.rank} has {_spelled(ours)}, and shard {child.shard} {_spelled(theirs.data)}"
                    raise InputError(f"the workers' calls differ: {calls}")
            if self._parent:
                self._parent.send(ours)
            if array.nbytes > _FEW_BYTES or from_below:
                self._pass_on([np.zeros(1, np.uint8)], self._parent, self._children)
            yield
        finally:
            self.is_waiting = False

    def _reduce(self, array: NDArray[Any], combine: Callable[..., Any]) -> None:
        chunks, parent = _chunks(array), self._parent
        if parent is None or len(chunks) <= 1:
            self._send_up(chunks, combine)
            self._pass_on(chunks if parent else [], parent, self._children)
            return
        coming_down = self._helper.submit(self._pass_on, chunks, parent, self._children)
        try:
            self._send_up(chunks, combine)
            coming_down.result()
        except BaseException:
            self.abort()
            wait([coming_down])  # it writes into the caller's array
            raise

    def _send_up(self, chunks: list[NDArray[Any]], combine: Callable[..., Any]) -> None:
        """At the root, each chunk turns round."""
        with np.errstate(all="ignore"):
            for chunk in chunks:
                incoming = self._incoming[: chunk.nbytes].view(chunk.dtype)
                for child in self._children:
                    child.fill(incoming)
                    combine(chunk, incoming, out=chunk)
                self._pass_on([chunk], None, [self._parent] if self._parent else self._children)

    def _pass_on(self, chunks: list[NDArray[Any]], source: _Edge | None, onward: list[_Edge]) -> None:
        for chunk in chunks:
            if source:
                source.fill(chunk)
            for edge in onward:
                edge.send(chunk.view(np.uint8))
            self.chunks_done += 1


def _chunks(array: NDArray[Any]) -> list[NDArray[Any]]:
    step = max(_CHUNK_BYTES // array.itemsize, 1)
    return [array[first : first + step] for first in range(0, len(array), step)]


def _spelled(call: Any) -> str:
    action, kind, length = _CALL.unpack(call)
    action, kind = (text.rstrip(b"\0").decode("ascii", "replace") for text in (action, kind))
    return f"{length:,} items of {kind!r} to {'broadcast ' + action if action.startswith('from') else action}"
