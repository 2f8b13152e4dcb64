"""A job's result, as JSON or as a short table."""

import json as jsonlib
import math
import sys
from typing import Any, TextIO

from hashlearn.model.model import Model

_TITLES = {
    "auc": "AUC",
    "rmse": "RMSE",
    "guarded_cells": "cells given an apostrophe, so that no spreadsheet runs them",
    "late_tags": "tags left out because the first rows had none (--id tag keeps them)",
}
_LOSSES = ("skipped_rows", "test_skipped_rows", "late_tags", "warning")  # told even under --quiet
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


def show(report: dict[str, Any], json: bool, quiet: bool, file: TextIO | None = None) -> None:
    report = {name: value for name, value in report.items() if value is not None}
    if json:
        finite = {name: value for name, value in report.items() if not isinstance(value, float) or math.isfinite(value)}
        print(jsonlib.dumps(finite), file=file)
        return
    if quiet:
        report, file = {name: report[name] for name in _LOSSES if name in report}, sys.stderr
    lines = []
    for name, value in report.items():
        if name == "columns":
            by_role = {role: [column for column in value if value[column] == role] for role in value.values()}
            lines += [(f"{role} columns", _spelled(names)) for role, names in by_role.items()]
        elif name != "validation_curve":  # that was shown as it came
            lines.append((_TITLES.get(name, name.replace("_", " ")), _spelled(value)))
    width = max((len(title) for title, _ in lines if len(title) < 30), default=0)
    for title, text in lines:
        print(f"{title:<{width}}  {text}", file=file)


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        more = f" and {len(value) - _NAMES_SHOWN:,} more" if len(value) > _NAMES_SHOWN + 28 else ""
        return ", ".join(map(_spelled, value[:_NAMES_SHOWN] if more else value)) + more
    if isinstance(value, dict):
        return ", ".join(f"{name} {_spelled(each)}" for name, each in value.items())
    if isinstance(value, str):
        return value if value.isprintable() else ascii(value)  # no terminal escapes from the data
    return f"{value:.5g}" if isinstance(value, float) else f"{value:,}"
