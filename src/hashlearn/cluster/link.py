"""A worker's side of the spanning tree: keeping in touch with the coordinator, and joining each tree that it forms."""

import socket
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, Self

import numpy as np

import hashlearn
from hashlearn.cluster import wire
from hashlearn.cluster.communicator import DEFAULT_DEADLINE, Broken, Communicator, Result, Superseded
from hashlearn.cluster.tree import Tree, children_of, parent_of
from hashlearn.cluster.wire import BEAT_SECONDS, SILENCE_SECONDS, Address, Channel, Listener, Message
from hashlearn.errors import ClusterError, InputError
from hashlearn.settings import MAX_WORKERS

_RETRY_SECONDS = 0.2
_BUSY = 0.02  # of a core
_OPENING_CHUNKS = 2  # those of the sum in `meet`, which is no work


@dataclass(frozen=True)
class Membership:
    coordinator: Address
    shard: int
    shards: int
    secret: bytes = field(repr=False)
    bind: Address | None = None  # by default, the address from which the coordinator is reached
    advertise: Address | None = None
    deadline: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.shard < self.shards <= MAX_WORKERS:
            raise InputError(
                f"there is no shard {self.shard}/{self.shards}: they count from 0/N to N-1/N, "
                f"and N is at most {MAX_WORKERS:,}"
            )


class Link:
    """A Venue. Leaving its `with` block on an error tells the other workers the cause."""

    def __init__(
        self,
        membership: Membership,
        terms: Mapping[str, str],
        tell: Callable[[str], None] = lambda _: None,
        wake: Callable[[], None] = lambda: None,
    ) -> None:
        """Workers whose `terms` differ are refused. `wake` is called if the job ends while this one works alone."""
        self.shard, self.shards = membership.shard, membership.shards
        self.coordinator_keeps = False
        self._membership, self._tell, self._wake = membership, tell, wake
        self._terms = {"release of hashlearn": hashlearn.__version__, **terms}
        self._deadline = membership.deadline or DEFAULT_DEADLINE
        self._changed = threading.Condition()
        self._listener: Listener | None = None
        self._channel: Channel | None = None
        self._offers: dict[str, Any] = {}
        self._exchanged: dict[str, list[Any]] = {}
        self._is_ready = self._is_waiting = self._is_meeting = False
        self._invitation: tuple[str, Address] | None = None  # the token and the parent, in the tree that stands now
        self._callers: dict[tuple[str, int], socket.socket] = {}  # by their tree's token and their shard
        self._tree: Tree | None = None
        self._trouble: str | None = None
        self._first_cause: str | None = None
        self._end: Exception | None = None
        self._pulses, self._at_last_beat = 0, (0, 0, 0.0)
        self._keeper = wire.in_background(self._keep_in_touch)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None and self._end is None:
            mistake = isinstance(error, InputError)
            cause = str(error) if mistake else f"{type(error).__name__}{': ' * bool(str(error))}{error}"
            self.report(cause, mistake=mistake, final=mistake)
        self.close()

    def report(self, cause: str, *, mistake: bool, final: bool) -> None:
        """A `final` error ends the job, unless the shard has another copy."""
        with self._changed:
            self._changed.wait_for(lambda: self._channel or self._end, 1)
            self._send("error", cause=cause, mistake=mistake, final=final)

    def close(self) -> None:
        with self._changed:
            self._end, channel = self._end or ClusterError("this worker has left the job"), self._channel
            self._changed.notify_all()
        if channel:
            channel.finish()
            self._keeper.join(SILENCE_SECONDS)
        self._leave_tree()
        if self._listener:
            self._listener.close()

    def pulse(self) -> None:
        self._pulses += 1
        if self._end is not None:
            raise self._end

    def deposit(self, name: str, file: bytes) -> None:
        with self._changed:
            self._send("deposit", name=name, file=file)

    def exchange(self, topic: str, offer: Any) -> list[Any]:
        with self._changed:
            self._offers[topic] = offer
            self._send("offer", topic=topic, offer=offer)
            self._wait(lambda: topic in self._exchanged)
            return self._exchanged[topic]

    def together(self, work: Callable[[Communicator], Result]) -> Result:
        while True:
            try:
                result = work(self.meet())
                self.conclude()
            except Broken as error:
                self._trouble = str(error)
            else:
                return result

    def meet(self) -> Tree:
        """Wait until there is a tree with this worker in it."""
        self._leave_tree()
        with self._changed:
            self._is_ready = self._is_meeting = True
            self._send("join", trouble=self._trouble)
            self._wait(lambda: not self._is_ready)
            invitation = self._invitation
        try:
            tree = self._connected(invitation)
            tree.allreduce(np.zeros(1, np.uint8))  # no worker starts before every edge stands
        except Broken as error:
            self._trouble = str(error)
            time.sleep(_RETRY_SECONDS)
            raise
        return tree

    def conclude(self) -> None:
        """Wait until every other worker has finished too."""
        self._leave_tree()
        with self._changed:
            self._send("done")
            try:
                self._wait(lambda: self._invitation is None)
            except Superseded:
                return
        raise Broken("the tree was dissolved before all had finished")

    def first_cause(self, seen_here: str) -> str:
        """Why the tree broke. A neighbour may only have been passing the trouble on, so the coordinator knows best."""
        with self._changed:
            self._changed.wait_for(lambda: self._invitation is None, 1)
            return self._first_cause or seen_here

    @property
    def failure(self) -> Exception | None:
        return None if isinstance(self._end, Superseded) else self._end

    def _connected(self, invitation: tuple[str, Address] | None) -> Tree:
        if invitation is None:
            raise Broken("the tree was dissolved before it stood")
        token, parent = invitation
        if self.shard:
            try:
                connection = wire.call(parent, self._membership.secret, {"token": token, "shard": self.shard})
            except (OSError, InputError) as error:
                cause = wire.why(error) if isinstance(error, OSError) else error
                raise Broken(f"shard {parent_of(self.shard)} cannot be reached at {parent}: {cause}") from None
            self._note_caller(connection, {"token": token, "shard": parent_of(self.shard)})
        neighbours = [parent_of(self.shard)] * bool(self.shard) + list(children_of(self.shard, self.shards))
        with self._changed:
            self._wait(lambda: not self._invitation or all((token, each) in self._callers for each in neighbours))
            if self._invitation is None:
                raise Broken("the tree was dissolved before it stood")
            self._tree = Tree(self.shard, self.shards, {each: self._callers.pop((token, each)) for each in neighbours})
            return self._tree

    def _note_caller(self, connection: socket.socket, first: Message) -> None:
        with self._changed:
            self._callers[str(first["token"]), int(first["shard"])] = connection
            self._changed.notify_all()

    def _leave_tree(self) -> None:
        with self._changed:
            tree, self._tree, stale, self._callers = self._tree, None, self._callers.values(), {}
        for connection in stale:
            connection.close()
        if tree:
            tree.close()

    def _send(self, kind: str, **details: Any) -> None:
        if self._channel:
            self._channel.send(kind, **details)

    def _wait(self, condition: Callable[[], bool]) -> None:
        """The deadlines are the coordinator's, and the keeper's for the coordinator."""
        self._is_waiting = True
        try:
            while self._end is None and not condition():
                self._changed.wait(BEAT_SECONDS)
        finally:
            self._is_waiting = False
        if self._end is not None:
            raise self._end

    def _keep_in_touch(self) -> None:
        coordinator, since, first_cause = self._membership.coordinator, time.monotonic(), None
        while self._end is None:
            try:
                cause = self._stay_connected()
                since, first_cause = time.monotonic(), f"was lost: {cause}"
                if self._end is None:
                    self._tell(f"The coordinator {first_cause}. Trying again for {self._deadline:g} s.")
            except InputError as refusal:
                self._finish(refusal)
            except OSError as error:
                if first_cause is None:
                    first_cause = f"cannot be reached: {wire.why(error)}"
                    self._tell(f"The coordinator {first_cause}. Trying again for {self._deadline:g} s.")
                if time.monotonic() - since > self._deadline:
                    waited = f"after the deadline of {self._deadline:g} s"
                    self._finish(
                        ClusterError(
                            f"shard {self.shard} gave up {waited}: the coordinator {coordinator} {first_cause}"
                        )
                    )
            if self._end is None:
                time.sleep(_RETRY_SECONDS)

    def _stay_connected(self) -> str:
        membership = self._membership
        hello = {"shard": self.shard, "shards": self.shards, "terms": self._terms, "deadline": membership.deadline}
        connection = wire.call(membership.coordinator, membership.secret, hello | {"address": self._own_address()})
        with self._changed:
            self._channel = channel = Channel(connection, self._beat)
            for topic, offer in self._offers.items():  # this may be a new coordinator
                channel.send("offer", topic=topic, offer=offer)
            if self._is_ready:
                channel.send("join", trouble=self._trouble)
            if self._end is not None:
                channel.finish()
            self._changed.notify_all()
        cause = channel.listen(self._hear)
        with self._changed:
            self._channel, self._first_cause = None, f"the coordinator was lost: {cause}"
            self._dissolve()
        return cause

    def _own_address(self) -> Address:
        """Where other workers can call this one."""
        membership = self._membership
        family, *_, target = socket.getaddrinfo(*membership.coordinator, type=socket.SOCK_STREAM)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:  # sends nothing; it only looks up the route
            probe.connect(target)
            outward = Address(probe.getsockname()[0], 0)
        self._listener = self._listener or Listener(membership.bind or outward, membership.secret, self._note_caller)
        bound = self._listener.address
        shown = membership.advertise or (outward if bound.is_wildcard else bound)
        return Address(shown.host, shown.port or bound.port)

    def _beat(self) -> Message:
        tree = self._tree
        waiting = self._is_waiting or bool(tree and tree.is_waiting)
        old_pulses, old_chunks, old_seconds = self._at_last_beat
        pulses, chunks, seconds = self._pulses, tree.chunks_done if tree else 0, time.process_time()
        self._at_last_beat = pulses, chunks, seconds
        computing = not waiting and seconds - old_seconds > _BUSY * BEAT_SECONDS
        advancing = pulses > old_pulses or chunks > max(old_chunks, _OPENING_CHUNKS)
        return {"waiting": waiting, "busy": computing or advancing}

    def _hear(self, message: Message) -> None:
        with self._changed:
            match message["kind"]:
                case "beat":
                    return
                case "welcome":
                    self._deadline = float(message["deadline"] or self._deadline)
                    self.coordinator_keeps = bool(message["keeps"])
                case "offers":
                    self._exchanged[message["topic"]] = [message["offers"][shard] for shard in range(self.shards)]
                case "tree":
                    host, port = message["parent"]
                    parent = Address.parse(str(Address(str(host), port)), needs_port=True)
                    self._invitation, self._is_ready = (str(message["token"]), parent), False
                case "dissolved":
                    self._first_cause = message["cause"]
                    self._dissolve()
                case "news":
                    self._tell(message["text"])
                case "ended" if message["cause"] is None:
                    self._finish(Superseded())
                case "ended":
                    self._finish((InputError if message["mistake"] else ClusterError)(message["cause"]))
            self._changed.notify_all()

    def _dissolve(self) -> None:
        self._invitation = None
        if self._tree:
            self._tree.abort()
        self._changed.notify_all()

    def _finish(self, end: Exception) -> None:
        with self._changed:
            if self._end is None:
                self._end = end
                self._dissolve()
                if not self._is_meeting and not self._is_waiting:
                    self._wake()
