"""Connections whose ends have proved the job's secret, and JSON messages over them. Nothing is encrypted."""

import hmac
import json
import os
import queue
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from hashlearn.conforming import MALFORMED
from hashlearn.errors import InputError, quoted

SECRET_VARIABLE = "HASHLEARN_SECRET"
LOOPBACK = "127.0.0.1"
BEAT_SECONDS = 0.5
SILENCE_SECONDS = 8.0  # after this long without a beat, the other end counts as lost

Message = dict[str, Any]  # JSON, but for any bytes under "file"

_GREETING = b"hashlearn tree 1"
_NONCE = _PROOF = 32
_LENGTHS = struct.Struct("<IQ")  # of a message's JSON and of its file
_SLICE = 1 << 20


class Address(NamedTuple):
    host: str
    port: int

    @staticmethod
    def parse(text: str, needs_port: bool = False) -> "Address":
        with suppress(ValueError):
            parts = urlsplit(f"//{text}")
            if parts.hostname and parts.netloc == text and (parts.port or not needs_port):
                parts.hostname.encode("idna")  # as looking it up would, which fails on a name like a..b
                return Address(parts.hostname, parts.port or 0)
        raise InputError(f"{quoted(text)} is not an address; write {'HOST:PORT' if needs_port else 'HOST[:PORT]'}")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("0.0.0.0", "::")


def secret_from_environment() -> bytes:
    if not (secret := os.environ.get(SECRET_VARIABLE, "").strip()):
        raise InputError(
            f"set {SECRET_VARIABLE} to the same long random text for the coordinator and every worker, "
            "such as the output of: openssl rand -hex 32"
        )
    return os.fsencode(secret)


def in_background(work: Callable[..., object], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def hang_up(connection: socket.socket) -> None:
    """Unlike closing it, this also wakes the threads that wait on it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def why(error: BaseException) -> str:
    if isinstance(error, TimeoutError) and error.errno is None:
        return f"nothing was heard from it for {SILENCE_SECONDS:g} s"
    if isinstance(error, OSError):
        return (error.strerror or str(error)).lower()
    return f"it sent a malformed message ({type(error).__name__})"


class Listener:
    """Hands `admit` each caller that proves the secret, with its first message, on a thread of its own."""

    def __init__(self, address: Address, secret: bytes, admit: Callable[[socket.socket, Message], None]) -> None:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            self._socket = socket.create_server(address, family=family, backlog=4096)
        except OSError as error:
            raise InputError(f"cannot listen on {address}: {why(error)}") from None
        self.address = Address(address.host, self._socket.getsockname()[1])
        self._secret, self._admit, self._is_open = secret, admit, True
        in_background(self._accept)

    def close(self) -> None:
        self._is_open = False
        hang_up(self._socket)
        self._socket.close()

    def _accept(self) -> None:
        while self._is_open:
            try:
                in_background(self._vet, self._socket.accept()[0])
            except (OSError, RuntimeError):  # closed; or strangers hold every descriptor or thread for now
                time.sleep(0.05)

    def _vet(self, connection: socket.socket) -> None:
        try:
            _prepare(connection)
            connection.sendall(_GREETING + (ours := os.urandom(_NONCE)))
            nonces = ours + _received(connection, _NONCE)
            is_right = hmac.compare_digest(_received(connection, _PROOF), _proof(self._secret, b"caller", nonces))
            connection.sendall(_proof(self._secret, b"listener", nonces) if is_right else bytes(_PROOF))
            if is_right:
                self._admit(connection, receive(connection))
                return
        except (OSError, *MALFORMED):
            pass
        connection.close()


def call(address: Address, secret: bytes, first: Message) -> socket.socket:
    """Raises OSError if it may be worth another try."""
    connection = socket.create_connection(address, SILENCE_SECONDS)
    try:
        _prepare(connection)
        if _received(connection, len(_GREETING)) != _GREETING:
            raise InputError(f"what listens at {address} is not this release of hashlearn")
        nonces = _received(connection, _NONCE) + (ours := os.urandom(_NONCE))
        connection.sendall(ours + _proof(secret, b"caller", nonces))
        if not hmac.compare_digest(_received(connection, _PROOF), _proof(secret, b"listener", nonces)):
            raise InputError(f"{address} refused this worker: their secrets differ; check {SECRET_VARIABLE}")
        send(connection, first)
    except BaseException:
        connection.close()
        raise
    return connection


def _prepare(connection: socket.socket) -> None:
    connection.settimeout(SILENCE_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _proof(secret: bytes, side: bytes, nonces: bytes) -> bytes:
    return hmac.digest(secret, side + nonces, "sha256")


def _received(connection: socket.socket, count: int) -> bytes:
    """In slices, so that memory follows what arrives and not what a length claims."""
    parts = []
    while count:
        parts.append(part := connection.recv(min(count, _SLICE)))
        if not part:
            raise ConnectionError("the connection closed")
        count -= len(part)
    return b"".join(parts)


def send(connection: socket.socket, message: Message) -> None:
    text, file = json.dumps(message | {"file": None}).encode(), memoryview(message.get("file") or b"")
    connection.sendall(_LENGTHS.pack(len(text), len(file)) + text)
    for first in range(0, len(file), _SLICE):  # the timeout covers one call
        connection.sendall(file[first : first + _SLICE])


def receive(connection: socket.socket) -> Message:
    text, file = _LENGTHS.unpack(_received(connection, _LENGTHS.size))
    return dict(json.loads(_received(connection, text)), file=_received(connection, file))


class Channel:
    """Between a worker and the coordinator. A thread of its own sends beats, so a slow end never looks dead."""

    def __init__(self, connection: socket.socket, beat: Callable[[], Message]) -> None:
        self._connection, self._beat = connection, beat
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._sender = in_background(self._send_all)

    def send(self, kind: str, **details: Any) -> None:
        self._outbox.put({"kind": kind, **details})

    def finish(self) -> None:
        """Send what is waiting, and then no more. The other end hangs up once it has read it all."""
        self._outbox.put(None)

    def listen(self, hear: Callable[[Message], None]) -> str:
        """Until the other end is lost. Returns how it was."""
        try:
            while True:
                hear(receive(self._connection))
        except (OSError, *MALFORMED) as error:
            return why(error)
        finally:
            hang_up(self._connection)
            self.finish()
            self._sender.join()
            self._connection.close()

    def _send_all(self) -> None:
        with suppress(OSError):
            while (message := self._next()) is not None:
                send(self._connection, message)
            self._connection.shutdown(socket.SHUT_WR)
            return
        hang_up(self._connection)

    def _next(self) -> Message | None:
        try:
            return self._outbox.get(timeout=BEAT_SECONDS)
        except queue.Empty:
            return {"kind": "beat", **self._beat()}
