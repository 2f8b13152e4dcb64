"""A job's result, as JSON or as a short table."""

import json as jsonlib
import math
import sys
from typing import Any, TextIO

from hashlearn.model.description import as_lines

_LOSSES = ("skipped_rows", "test_skipped_rows", "first_unlabelled", "late_tags", "warning")  # told even under --quiet


def show(report: dict[str, Any], json: bool, quiet: bool, file: TextIO | None = None) -> None:
    report = {name: value for name, value in report.items() if value is not None}
    if json:
        finite = {name: value for name, value in report.items() if not isinstance(value, float) or math.isfinite(value)}
        print(jsonlib.dumps(finite), file=file)
        return
    if quiet:
        report, file = {name: report[name] for name in _LOSSES if name in report}, sys.stderr
    lines = as_lines(report)
    width = max((len(title) for title, _ in lines if len(title) < 30), default=0)
    for title, text in lines:
        print(f"{title:<{width}}  {text}", file=file)
