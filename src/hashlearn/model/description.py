"""A model's settings and a job's results, in words."""

from typing import Any

from hashlearn.model.model import Model

_TITLES = {
    "guarded_cells": "cells given an apostrophe, so that no spreadsheet runs them",
    "late_tags": "tags left out because the first rows had none (--id tag keeps them)",
}
_NAMES_SHOWN = 12


def describe(model: Model) -> dict[str, Any]:
    plan = model.plan
    description: dict[str, Any] = {"task": plan.task}
    if plan.task == "binary":
        description["positive"] = model.classes[1]
    if plan.task != "regression":
        description["classes"] = model.classes
    if plan.encoder.fields:
        roles = {field.name: field.role for field in plan.encoder.fields}
        description["columns"] = roles | {name or "(unnamed)": "ignored" for name in plan.encoder.ignored}
    return description | model.description


def title_of(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " ").replace("auc", "AUC").replace("rmse", "RMSE"))


def as_lines(report: dict[str, Any]) -> list[tuple[str, str]]:
    """A title and a text for each."""
    lines = []
    for name, value in report.items():
        if name == "columns":
            by_role = {role: [column for column in value if value[column] == role] for role in value.values()}
            lines += [(f"{role} columns", _spelled(names)) for role, names in by_role.items()]
        elif name != "validation_curve":  # that was shown as it came
            lines.append((title_of(name), _spelled(value)))
    return lines


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        more = f" and {len(value) - _NAMES_SHOWN:,} more" if len(value) > _NAMES_SHOWN + 28 else ""
        return ", ".join(map(_spelled, value[:_NAMES_SHOWN] if more else value)) + more
    if isinstance(value, dict):
        return ", ".join(f"{name} {_spelled(each)}" for name, each in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value if value.isprintable() else ascii(value)  # no terminal escapes from the data
    return f"{value:.5g}" if isinstance(value, float) else f"{value:,}"
