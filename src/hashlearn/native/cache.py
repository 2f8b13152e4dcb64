"""Compiled kernels on disk: one atomically written file each, named after everything that went into it.

Numba's own cache keeps an index per function. It misses edits to a callee in another file and the bounds-check flag,
and two processes that save at once can leave one specialisation filed under another's key.
"""

import functools
import hashlib
import logging
import pickle
import shutil
import sys
import zlib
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
BUILDS_KEPT = 4  # several environments may share one cache folder


@functools.cache
def _build_folder() -> Path | None:
    """Where the kernels of exactly these sources and libraries go, or None if nowhere is writable."""
    try:  # Numba tries NUMBA_CACHE_DIR, then __pycache__, then the user's cache folder
        root = Path(CompileResultCacheImpl(_prune).locator.get_cache_path())
    except RuntimeError:
        return None
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__, numba.config.BOUNDSCHECK)
    digest = hashlib.sha256(repr(versions).encode())
    for source in sorted(PACKAGE.rglob("*.py")):
        if source.parent.name != "cli":
            digest.update(source.read_bytes())
    return root / f"kernels-{digest.hexdigest()[:20]}"


def _prune(root: Path) -> None:
    builds = sorted(root.glob("kernels-*"), key=lambda folder: folder.stat().st_mtime)
    for folder in builds[:-BUILDS_KEPT]:
        shutil.rmtree(folder, ignore_errors=True)


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4, "little")


class KernelCache:
    """Stands in for the cache object of one Numba dispatcher."""

    cache_path = None

    def __init__(self, name: str) -> None:
        self._name = name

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
            path.parent.mkdir(exist_ok=True)
            with replacing(path) as file:
                file.write(_checksum(payload) + payload)
            _prune(path.parents[1])

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        folder = _build_folder()
        key = hashlib.sha256(repr(([str(each) for each in signature], codegen.magic_tuple())).encode())
        return folder and folder / f"{self._name}-{key.hexdigest()[:20]}"
