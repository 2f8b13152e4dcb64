"""A model's short summary in a notebook."""

from hashlearn.explain.kept import kept_index
from hashlearn.explain.load import table_load
from hashlearn.explain.report.markup import name_of, tag
from hashlearn.model.description import as_lines, describe
from hashlearn.model.model import Model

_LEFT = "text-align:left"


def summary_html(model: Model) -> str:
    facts = {"rows_learned": model.rows, **describe(model)}
    if model.is_linear:
        facts["table"] = str(table_load(model))
    if index := kept_index(model):
        leaders = sorted(index.top(5), key=lambda feature: -feature.effect)[:5]
        facts["top_features"] = [f"{feature.name} ({feature.weight:+.3g})" for feature in leaders]
    rows = (
        tag("tr", tag("th", title, style=_LEFT), tag("td", name_of(text, 400), style=_LEFT))
        for title, text in as_lines(facts)
    )
    return str(tag("table", tag("caption", tag("b", "hashlearn model"), style=_LEFT), rows))
