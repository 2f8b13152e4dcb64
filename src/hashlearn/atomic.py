"""Writing a file whole or not at all."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hashlearn.errors import InputError

_DESCRIPTORS = "/proc/self/fd"


def is_stream(path: Path) -> bool:
    """A pipe, a device, or whatever a descriptor leads to. Those are written to, and never replaced."""
    is_descriptor = str(path) in ("/dev/stdout", "/dev/stderr") or str(path.parent) in ("/dev/fd", _DESCRIPTORS)
    return is_descriptor or (path.exists() and not path.is_file())


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """Before any work is done. Among the inputs, None stands for standard input."""
    if output.is_dir():
        raise InputError(f"{output}: this is a folder; name a file to write")
    if not (is_stream(output) or os.access(output.resolve().parent, os.W_OK)):
        raise InputError(f"{output}: its folder does not exist, or cannot be written to")
    for path in inputs if output.is_file() else ():
        if os.path.samestat(output.stat(), os.fstat(0) if path is None else path.stat()):
            raise InputError(f"{output}: this is one of the inputs, and would be overwritten")


def path_to(file: BinaryIO) -> Path:
    """For code that takes a path, to reach a temporary file that has no name and so cannot be left behind."""
    file.flush()
    return Path("/dev/fd", str(file.fileno()))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once the block has ended without an error."""
    draft = None
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                yield stream
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.tmp")
        nameless = _nameless_in(target.parent)
        with nameless or draft.open("x+b") as file:
            if target.exists():
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            yield file
            if nameless:
                file.flush()
                # The descriptor, which an absolute path ignores, makes Python call linkat and so follow the link.
                os.link(f"{_DESCRIPTORS}/{file.fileno()}", draft, src_dir_fd=file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename is None or str(draft) in (error.filename, error.filename2):
            error.filename = str(path)
        raise
    finally:
        if draft is not None:
            with suppress(OSError):
                draft.unlink()


def _nameless_in(folder: Path) -> BinaryIO | None:
    """A draft that not even `kill -9` leaves behind. Only Linux has them, and not on NFS."""
    with suppress(AttributeError, OSError):
        os.stat(_DESCRIPTORS)  # noqa: PTH116
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    return None
