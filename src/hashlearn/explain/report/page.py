"""Putting the report together."""

import html
import os
from dataclasses import dataclass
from importlib import resources, util
from pathlib import Path
from typing import Any

import hashlearn
from hashlearn.atomic import replacing
from hashlearn.errors import InputError
from hashlearn.explain.report.gathering import Findings, gather
from hashlearn.explain.report.markup import Column, Markup, name_of, section, table, tag
from hashlearn.jobs.progress import Progress
from hashlearn.model.description import as_lines, describe
from hashlearn.model.model import Model
from hashlearn.read.data import Data, Files

_HEAD = """<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""


@dataclass(frozen=True, repr=False)
class Report:
    metrics: dict[str, Any]
    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(Path(path)) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        return f'<iframe sandbox style="width:100%;height:800px;border:0" srcdoc="{html.escape(self.html)}"></iframe>'


def make_report(
    model: Model,
    data: Data,
    title: str,
    threads: int | None = None,
    progress: Progress | None = None,
    label: str | None = None,
    weight: str | None = None,
) -> Report:
    if util.find_spec("matplotlib") is None:
        raise InputError("the report needs Matplotlib; install it with: pip install 'hashlearn[plot]'")
    findings = gather(model, data, threads, progress, label, weight)
    style = Markup(resources.files(__package__).joinpath("style.css").read_text())
    head = tag("head", Markup(_HEAD), tag("title", f"{title} · hashlearn report"), tag("style", style))
    header = tag("div", tag("p.brand", "hashlearn report"), tag("h1", name_of(title)), _opening(findings, data))
    footer = f"Made by hashlearn {hashlearn.__version__}. The names of features are values from the data."
    body = tag("body", tag("header", header), tag("main", _sections(findings)), tag("footer", footer))
    return Report(findings.metrics, "<!DOCTYPE html>\n" + tag("html", head, body, lang="en"))


def _opening(findings: Findings, data: Data) -> Markup:
    model, metrics, label = findings.model, findings.metrics, findings.model.plan.encoder.label
    what = {"binary": "Two classes", "multiclass": f"{model.outputs:,} classes", "regression": "Regression"}
    learned = (" of ", name_of(label)) if label else "", f", learned from {model.rows:,} rows" * (model.rows > 0)
    # Where the file lies is nobody else's business.
    source = (" of ", name_of(Path(data.name).name)) if isinstance(data, Files) else ""
    left_out = (
        f"; {metrics[f'{kind}_rows']:,} more were {kind}"
        for kind in ("skipped", "unlabelled")
        if f"{kind}_rows" in metrics
    )
    return tag("p", what[model.plan.task], learned, f". Measured on {metrics['rows']:,} rows", source, left_out, ".")


def _sections(findings: Findings) -> list[Markup]:
    from hashlearn.explain.report import features, quality

    model, index = findings.model, findings.index
    many = model.plan.task == "multiclass"
    sections = [quality.metric_tiles(findings), quality.performance(findings)]
    if many:
        sections.append(quality.classes(findings))
    if index is not None:
        top = index.top(features.TOP_BY_CLASS if many else features.TOP)
        sections += [features.leading(findings, index, top), features.shapes(findings, index)]
        sections.append(features.collisions(index, top))
    titles, texts = zip(*as_lines(describe(model)), strict=True)
    listing = table(Column("", "title", titles), Column("", "text", [name_of(text, 2000) for text in texts]))
    return [*sections, section("Settings", "", tag("div.grid", tag("div.card", listing)))]
