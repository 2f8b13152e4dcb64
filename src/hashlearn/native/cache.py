"""Compiled kernels on disk: one atomically written file each, named after everything that went into it.

Numba's own cache keeps an index per function. It misses edits to a callee in another file and the bounds-check flag,
and two processes that save at once can leave one specialisation filed under another's key.
"""

import functools
import hashlib
import logging
import pickle
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from hashlearn.atomic import replacing

log = logging.getLogger(__name__)

PACKAGE = Path(__file__).parents[1]
BUILDS_KEPT = 4  # of each kernel; several environments may share one cache folder

_IMPORT = re.compile(r"^from (hashlearn[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


@functools.cache
def _folder() -> Path | None:
    """None if nowhere is writable."""
    try:  # Numba tries NUMBA_CACHE_DIR, then __pycache__, then the user's cache folder
        return Path(CompileResultCacheImpl(_checksum).locator.get_cache_path()) / "kernels"
    except RuntimeError:
        return None


@functools.cache
def _source_digest(module: str) -> str:
    """Of a module of ours and of all that it imports, which is all that its compiled code can depend on."""
    path = PACKAGE.parent.joinpath(*module.split("."))
    source = "" if path.is_dir() else path.with_suffix(".py").read_text("utf-8")
    imported = []
    for home, names in _IMPORT.findall(source):
        is_package = PACKAGE.parent.joinpath(*home.split(".")).is_dir()
        imported += [f"{home}.{name}" for name in re.findall(r"(\w+)(?: as \w+)?", names)] if is_package else [home]
    return _digest(source, *map(_source_digest, imported))


def _homes(types: Iterable[Any]) -> Iterator[str]:
    """The modules that define the NamedTuples among these types, whose methods are compiled in."""
    for each in types:
        home = getattr(each, "instance_class", object).__module__
        if home.startswith("hashlearn."):
            yield home
        yield from _homes(getattr(each, "types", ()))


def _digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:20]


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4, "little")


class KernelCache:
    """Stands in for the cache object of one Numba dispatcher."""

    cache_path = None

    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first load every implementation that it has, a third of our start-up time. Only compiling
        # needs those, and it loads them itself.
        if (path := self._path(signature, context.codegen())) is not None:
            with suppress(OSError):
                stored = path.read_bytes()
                if len(stored) > 4 and stored[:4] == _checksum(stored[4:]):
                    return CompileResult._rebuild(context, *pickle.loads(stored[4:]))
        log.info("Compiling for this machine. Later runs start at once.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.codegen)
        if path is None or compiled.library.has_dynamic_globals:
            return
        # The last part lists the modules of inlined callees. None is needed, and importing them brings in SciPy.
        payload = dumps((*compiled._reduce()[:-1], ()))
        with suppress(OSError):  # a full disk only costs the next run its compile time
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(_checksum(payload) + payload)
            for old in sorted(path.parent.iterdir(), key=lambda build: build.stat().st_mtime)[:-BUILDS_KEPT]:
                old.unlink()

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        folder, modules = _folder(), [self._module, *_homes(signature)]
        if folder is None or not self._module.startswith("hashlearn."):
            return None
        versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
        variant = _digest(*signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK)
        return folder / f"{self._module}.{self._name}-{variant}" / _digest(versions, *map(_source_digest, modules))
