"""How workers meet. One machine is the cluster of size one. `join` gives AllReduce to your own code."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hashlearn.cluster.group import Group, join

__all__ = ["Group", "join"]


def __getattr__(name: str) -> Any:  # lazily, because training on one machine needs no sockets
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hashlearn.cluster import group

    return getattr(group, name)
