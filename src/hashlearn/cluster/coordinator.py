"""The spanning-tree server for one job. It introduces the workers and watches over them; no sum passes through it.

There is one way to recover. Whatever goes wrong, the tree is dissolved, and a new one forms once every shard has a
copy that is ready. A survivor, a spare and a retried task are all just such copies.
"""

import math
import os
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hashlearn.cluster.communicator import DEFAULT_DEADLINE
from hashlearn.cluster.tree import parent_of
from hashlearn.cluster.wire import BEAT_SECONDS, Address, Channel, Listener, Message, in_background
from hashlearn.errors import ClusterError, InputError
from hashlearn.settings import MAX_WORKERS

_FIRST_WORKER_SECONDS = 24 * 3600  # a job may queue for long
_FAREWELL_SECONDS = 2


@dataclass(eq=False)
class _Copy:
    shard: int
    channel: Channel
    address: Address
    is_waiting: bool = False  # for other workers
    is_done: bool = False
    last_busy: float = field(default_factory=time.monotonic)


class Coordinator:
    def __init__(
        self,
        address: Address,
        secret: bytes,
        deadline: float | None = None,
        tell: Callable[[str], None] = lambda _: None,
        keep: Callable[[str, bytes], None] | None = None,
    ) -> None:
        """`keep` is given the "model" and each "checkpoint" that the first shard sends."""
        self._deadline, self._tell, self._keep = deadline, tell, keep
        self._changed = threading.Condition()
        self._terms: dict[str, str] = {}  # the first worker's
        self._copies: list[_Copy] = []
        self._ready: list[_Copy] = []  # earliest first
        self._members: list[_Copy] = []  # of the tree, by shard
        self._shards = 0
        self._connections = 0  # with the copies that were refused or dropped, which must still hear why
        self._absent: dict[int, tuple[float, str]] = {}  # since when, and why
        self._last_trouble = "they have stopped hearing from each other"
        self._offers: dict[str, dict[int, Any]] = {}
        self._ending: Message | None = None
        self._began = time.monotonic()
        self._listener = Listener(address, secret, self._serve)
        self.address = self._listener.address
        in_background(self._watch)

    def wait(self) -> None:
        """Until the job has ended. Raises its error, if it failed."""
        with self._changed:
            while self._ending is None:
                self._changed.wait(BEAT_SECONDS)
        self.close()
        if self._ending["cause"]:
            raise (InputError if self._ending["mistake"] else ClusterError)(self._ending["cause"])

    def fail(self, cause: str) -> None:
        with self._changed:
            self._end(cause)

    def close(self) -> None:
        with self._changed:
            self._end("the coordinator was stopped")
            self._changed.wait_for(lambda: not self._connections, _FAREWELL_SECONDS)
        self._listener.close()

    def _serve(self, connection: socket.socket, hello: Message) -> None:
        shard, shards, terms = int(hello["shard"]), int(hello["shards"]), dict(hello["terms"])
        address, deadline = Address(*hello["address"]), hello["deadline"] and float(hello["deadline"])
        if not 0 <= shard < shards <= MAX_WORKERS:
            raise ValueError(shard)
        copy = _Copy(shard, Channel(connection, dict), address)
        with self._changed:
            self._connections += 1
            self._admit(copy, shards, terms | {"number of shards": str(shards)}, deadline)
        cause = copy.channel.listen(lambda message: self._hear(copy, message))
        with self._changed:
            self._connections -= 1
            self._lose(copy, cause)
            self._changed.notify_all()

    def _admit(self, copy: _Copy, shards: int, terms: dict[str, str], deadline: float | None) -> None:
        if not self._terms:
            self._terms, self._shards = terms, shards
            self._absent = dict.fromkeys(range(shards), (time.monotonic(), "it never joined"))
        for name in terms | self._terms:
            if (theirs := terms.get(name)) != (ours := self._terms.get(name)):
                cause = f"shard {copy.shard} is refused: its {name} is {theirs}, but the job's is {ours}"
                self._tell(cause)
                copy.channel.send("ended", cause=cause, mistake=True)
                return
        if self._ending:
            copy.channel.send("ended", **self._ending)
            return
        self._copies.append(copy)
        self._absent.pop(copy.shard, None)
        self._tell(f"Shard {copy.shard} has connected; {shards - len(self._absent):,} of {shards:,} are here.")
        self._deadline = min(filter(None, (self._deadline, deadline)), default=None)
        copy.channel.send("welcome", deadline=self._deadline, keeps=self._keep is not None)

    def _hear(self, copy: _Copy, message: Message) -> None:
        if message["kind"] == "deposit" and self._keep and copy in self._copies:  # slow, so outside the lock
            try:
                self._keep(message["name"], message["file"])
            except OSError as error:
                self.fail(f"the coordinator cannot write {error.filename}: {error.strerror}")
        with self._changed:
            if copy not in self._copies or self._ending:
                return
            match message["kind"]:
                case "beat":
                    copy.is_waiting = bool(message["waiting"])
                    copy.last_busy = time.monotonic() if message["busy"] else copy.last_busy
                case "offer":
                    self._note_offer(copy, str(message["topic"]), message["offer"])
                case "join":
                    self._note_ready(copy, message["trouble"])
                case "done" if copy in self._members:
                    copy.is_done = True
                    if all(member.is_done for member in self._members):
                        self._end(None)
                case "error":
                    cause, is_only_copy = str(message["cause"]), self._count(copy.shard) == 1
                    if message["final"] and is_only_copy:  # another try would meet the same
                        self._end(f"shard {copy.shard}: {cause}", mistake=bool(message["mistake"]))
                    self._lose(copy, cause)

    def _count(self, shard: int) -> int:
        return sum(copy.shard == shard for copy in self._copies)

    def _note_offer(self, copy: _Copy, topic: str, offer: Any) -> None:
        offers = self._offers.setdefault(topic, {})
        was_complete = len(offers) == self._shards
        offers.setdefault(copy.shard, offer)
        if len(offers) == self._shards:
            by_shard = [offers[shard] for shard in range(self._shards)]
            for each in [copy] if was_complete else self._copies:
                each.channel.send("offers", topic=topic, offers=by_shard)

    def _note_ready(self, copy: _Copy, trouble: str | None) -> None:
        if copy in self._members:
            self._last_trouble = f"for shard {copy.shard}, {trouble}"
            self._dissolve(self._last_trouble)
        self._ready.append(copy)
        firsts = {each.shard: each for each in reversed(self._ready)}
        if self._members or firsts[copy.shard] is not copy:
            copy.channel.send("news", text=f"Another copy of shard {copy.shard} was first. This one waits as a spare.")
        elif len(firsts) == self._shards:
            self._form([firsts[shard] for shard in range(self._shards)])

    def _form(self, members: list[_Copy]) -> None:
        self._members, chosen, token = members, set(members), os.urandom(8).hex()
        self._ready = [copy for copy in self._ready if copy not in chosen]
        for member in members:
            member.is_done = False
            member.channel.send("tree", token=token, parent=members[max(parent_of(member.shard), 0)].address)
        self._tell(f"All {self._shards:,} shards have joined.")

    def _dissolve(self, cause: str) -> None:
        for member in self._members:
            member.channel.send("dissolved", cause=cause)
        self._members = []

    def _lose(self, copy: _Copy, cause: str, since: float | None = None) -> None:
        if copy not in self._copies:
            return
        self._copies.remove(copy)
        self._ready = [each for each in self._ready if each is not copy]
        if self._ending:
            return
        if not self._count(copy.shard):
            self._absent[copy.shard] = since or time.monotonic(), cause
        if copy in self._members or copy.shard in self._absent:
            self._tell(news := f"Shard {copy.shard} was lost: {cause}. The job goes on when a copy of it joins.")
            for each in self._copies:
                each.channel.send("news", text=news)
        if copy in self._members:
            self._dissolve(f"shard {copy.shard} was lost: {cause}")

    def _end(self, cause: str | None, mistake: bool = False) -> None:
        if self._ending is None:
            self._ending = {"cause": cause, "mistake": mistake}
            for copy in self._copies:
                copy.channel.send("ended", **self._ending)
            self._changed.notify_all()

    def _watch(self) -> None:
        while self._ending is None:
            time.sleep(BEAT_SECONDS / 2)
            with self._changed:
                self._enforce_deadline()

    def _enforce_deadline(self) -> None:
        now, deadline = time.monotonic(), self._deadline or DEFAULT_DEADLINE
        if not self._terms and now - self._began > (patience := self._deadline or _FIRST_WORKER_SECONDS):
            self._end(f"no worker joined within {patience:g} s")
        idle = [copy for copy in self._copies if now - copy.last_busy > deadline]
        stuck = [copy for copy in idle if not copy.is_waiting] if any(copy.is_waiting for copy in self._copies) else []
        for copy in stuck:
            cause = f"it did no work for {deadline:g} s while others waited"
            copy.channel.send("ended", cause=f"this copy of shard {copy.shard} was dropped: {cause}", mistake=False)
            self._lose(copy, cause, since=copy.last_busy)
        first = min(self._absent, key=lambda shard: self._absent[shard][0], default=0)
        since, cause = self._absent.get(first, (math.inf, ""))
        if now - since > deadline:
            others = [str(shard) for shard in sorted(self._absent) if shard != first]
            also = f" (also missing: {', '.join(others[:20])}{', …' * (len(others) > 20)})" if others else ""
            self._end(f"shard {first} is missing after the deadline of {deadline:g} s: {cause}{also}")
        elif not self._absent and not stuck and idle == self._copies and idle and all(c.is_waiting for c in idle):
            self._end(f"the workers have waited for each other for {deadline:g} s: {self._last_trouble}")
        elif stuck:  # those who waited for it get their time to meet without it
            for copy in self._copies:
                copy.last_busy = now
