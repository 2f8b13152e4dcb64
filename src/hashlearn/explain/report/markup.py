"""HTML from users' text. Whatever is not already Markup is escaped on its way in."""

import html
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hashlearn.explain.labels import plain


class Markup(str):
    """Safe to put into a page as it is."""


class Column(NamedTuple):
    title: str
    kind: str  # a class of the style sheet
    cells: Sequence[object]


def escaped(content: object) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else html.escape(plain(content))
    return "".join(map(escaped, content)) if isinstance(content, Iterable) else escaped(str(content))


def tag(name: str, *content: object, **attributes: str) -> Markup:
    """`name` may end in classes, as in "td.number"."""
    name, *classes = name.split(".")
    attributes |= {"class": " ".join(classes)} if classes else {}
    spelled = "".join(f' {key}="{html.escape(plain(value))}"' for key, value in attributes.items())
    return Markup(f"<{name}{spelled}>{escaped(content)}</{name}>")


def name_of(text: str, limit: int = 160) -> Markup:
    """Isolated, so that right-to-left letters cannot reorder what stands round them."""
    return tag("bdi", plain(text, limit), dir="ltr")


def table(*columns: Column) -> Markup:
    header = tag("thead", tag("tr", (tag(f"th.{column.kind}", column.title) for column in columns)))
    cells = ([tag(f"td.{column.kind}", cell) for cell in column.cells] for column in columns)
    body = tag("tbody", (tag("tr", row) for row in zip(*cells, strict=True)))
    return tag("table", header if any(column.title for column in columns) else "", body)


def bar(share: float, kind: str = "up") -> Markup:
    return tag(f"div.bar.{kind}", style=f"width:{100 * min(share, 1):.1f}%")


def section(title: str, note: object, *content: object) -> Markup:
    return tag("section", tag("h2", title), tag("p.note", note) if note else "", content)


def card(title: object, note: object, *content: object) -> Markup:
    return tag("div.card", tag("h3", title), tag("p.note", note) if note else "", content)


def tile(title: str, figure: str, note: str) -> Markup:
    return tag("div.card", tag("span.note", title[:1].upper() + title[1:]), tag("b", figure), tag("span.note", note))
