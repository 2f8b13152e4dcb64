"""The errors that a user is told of in one line, and help with wording them."""

import difflib
from collections.abc import Collection, Iterable


class InputError(ValueError):
    """Something is wrong with the data, a model file or an option. The message says where and why."""


class ClusterError(RuntimeError):
    """A worker or the coordinator was lost. The message names it, and the first cause."""


def quoted(text: str, limit: int = 60) -> str:
    """A user's text, made short and safe to show in a terminal."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(names: Iterable[str], limit: int = 8) -> str:
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(quoted(name) for name in names[:limit]) + more


def nearest(name: str, known: Iterable[str]) -> str | None:
    by_folded = {each.casefold(): each for each in known}
    return next((by_folded[each] for each in difflib.get_close_matches(name.casefold(), by_folded, n=1)), None)


def suggestion(name: str, known: Collection[str]) -> str:
    """A hint to follow the news that `name` is not among `known`."""
    near = nearest(name, known)
    return f"did you mean {quoted(near)}?" if near else f"there is only {listed(known)}" if known else "there are none"
