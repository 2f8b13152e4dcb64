"""What `inspect`, `explain`, `report` and `export` do."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict, dataclass
from typing import Any

from hashlearn.atomic import check_output, path_to
from hashlearn.cli.display import showing_progress
from hashlearn.cli.files import data_from, model_from, refuse_replacing_a_model, refuse_replacing_data
from hashlearn.cli.options import Given
from hashlearn.cli.summary import show
from hashlearn.errors import quoted
from hashlearn.explain.index import Feature, Index
from hashlearn.explain.kept import index_of
from hashlearn.explain.labels import labelled_outputs, plain
from hashlearn.explain.load import table_load
from hashlearn.model.description import describe
from hashlearn.read.data import Files
from hashlearn.read.files import File

_TOP, _TOP_BY_CLASS, _SHARERS_SHOWN, _WIDEST_NAME = 20, 5, 3, 200


def _figure(number: float | None, sign: str = "") -> str:
    return "" if number is None else format(number, sign + (".1e" if 0 < abs(number) < 1e-3 else ".4f"))


def _print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """The name comes last, where neither its width nor its writing direction can disturb the numbers."""
    lines = [header, *([f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)][:-1]
    text = [
        plain(title),
        *("  ".join([*map(str.rjust, line, widths), plain(line[-1], _WIDEST_NAME)]) for line in lines),
    ]
    encoding = sys.stdout.encoding
    print("\n" + "\n".join(text).encode(encoding, "backslashreplace").decode(encoding))


def _print_features(title: str, features: Sequence[Feature], by_class: bool) -> None:
    for label in dict.fromkeys(feature.label for feature in features):
        rows: list[Sequence[object]] = []
        for each in (feature for feature in features if feature.label == label):
            weights = (_figure(weight, "+") for weight in [each.contrast] * by_class + [each.weight])
            numbers = _figure(each.effect), *weights, each.count, str(each.slot), f"{each.sign:+}"
            rows.append((*numbers, each.name))
            if shown := ", ".join(plain(name, 50) for name in each.shares[:_SHARERS_SHOWN]):
                more = f" and {each.sharers - _SHARERS_SHOWN:,} more" if each.sharers > _SHARERS_SHOWN else ""
                rows.append((*[""] * len(numbers), f"  ↳ shares its slot with {shown}{more}"))
        heading = f"{title}, for the class {label}" if by_class else title
        _print_table(heading, ("effect", *["contrast"] * by_class, "weight", "count", "slot", "sign", "feature"), rows)
    if not features:
        print(f"\n{plain(title)}: none")


def _asked_of(index: Index, given: Given) -> dict[str, list[Feature]]:
    many = index.model.outputs > 1 and given["label"] is None
    count, label = given["top"] or (_TOP_BY_CLASS if many else _TOP), given["label"]
    found = {f"Features named {quoted(name)}": index.find(name, count, label) for name in given["name"]}
    found |= {f"Features in slot {slot}": index.slot(slot) for slot in given["slot"]}
    return found or {"Top features": index.top(count, label)}


def inspect(given: Given) -> None:
    data, model = data_from(given) if given["data"] else None, model_from(given)
    labelled_outputs(model, given["label"])
    report: dict[str, Any] = describe(model) | {"rows_learned": model.rows}
    looks_up = bool(given["name"] or given["slot"])
    if not (data or model.kept_names or looks_up or given["top"] or given["label"]):
        table = table_load(model) if model.is_linear else None
        show(report | {"table": table and (asdict(table) if given["json"] else str(table))}, given["json"], quiet=False)
        if table and not given["json"]:
            print("\nTo see the features by name, give the data too, or train with --save-names.")
        return
    with showing_progress(given["quiet"]) as progress:
        index = index_of(model, data, given["threads"], progress)
        found = _asked_of(index, given)
    report |= {"rows": index.rows, **index.notes}
    if not (index.complete or index.reread):
        report["warning"] = "the names were too many to hold, so rare ones are missing; give the data as files"
    loads = {"table": table_load(model), "table_under_these_rows": index.load}
    if given["json"]:
        report |= {name: asdict(each) for name, each in loads.items()}
        report["importance"] = list(map(asdict, index.columns))
        report["features"] = [asdict(each) for features in found.values() for each in features]
        show(report, json=True, quiet=False)
        return
    if not looks_up:
        show(report | {name: str(each) for name, each in loads.items()}, json=False, quiet=False)
        columns = [(_figure(each.importance), each.features, each.name) for each in index.columns]
        _print_table("Columns and crosses", ("importance", "features", "name"), columns[: given["top"] or _TOP])
    else:
        show(report, json=False, quiet=True)
    for title, features in found.items():
        _print_features(title, features, by_class=model.outputs > 1)


def explain(given: Given) -> None:
    from hashlearn.explain.contributions import explain_numbered

    data, model = data_from(given), model_from(given)
    found = explain_numbered(model, data, given["row"] - 1, given["label"], given["threads"])
    kind = "prediction" if found.label is None else "score" if model.plan.gives_scores else "probability"
    report = {"row": found.place, "class": found.label, "margin": found.margin, kind: found.prediction}
    parts = found.largest(given["top"] or (None if given["json"] else _TOP))
    if given["json"]:
        listed = [{name: value for name, value in vars(part).items() if value is not None} for part in parts]
        show(report | {"contributions": listed}, json=True, quiet=False)
        return
    show(report, json=False, quiet=False)
    rows = [
        (_figure(each.contribution, "+"), _figure(each.weight, "+"), _figure(each.value), each.name) for each in parts
    ]
    header = ("adds", "weight", *(("value", "feature") if model.is_linear else ("similarity", "support row")))
    _print_table("What adds up to the margin", header, rows)


@dataclass(frozen=True)
class _Kept(File):
    origin: str = ""

    @property
    def name(self) -> str:
        return self.origin


@contextmanager
def _lasting_data(given: Given) -> Iterator[Files]:
    """What comes through a pipe is kept in a temporary file, so that it can be read twice."""
    data = data_from(given)
    check_output(given["output"], [given["model"], *(file.path for file in data.files)])
    with ExitStack() as stack:
        for number, file in enumerate(data.files):
            if file.size is None:
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(
                    sys.stdin.buffer if file.path is None else stack.enter_context(file.path.open("rb")), copy
                )
                data.files[number], data.may_stall = _Kept(path_to(copy), origin=file.name), False
        yield data


def report(given: Given) -> None:
    from hashlearn.explain.report.page import make_report

    refuse_replacing_a_model(given["output"])
    refuse_replacing_data(given["output"])
    model = model_from(given)
    with _lasting_data(given) as data, showing_progress(given["quiet"]) as progress:
        made = make_report(
            model, data, given["model"].name, given["threads"], progress, given["label"], given["weight"]
        )
    made.save(given["output"])
    show(made.metrics | {"report": str(given["output"])}, given["json"], given["quiet"])


def export(given: Given) -> None:
    from hashlearn.explain.export import export

    model, output = model_from(given), given["output"]
    check_output(output, [given["model"]])
    with _lasting_data(given) if given["data"] else nullcontext() as data, showing_progress(given["quiet"]) as progress:
        written = export(model, output, data, given["threads"], progress)
    show(written | {"output": str(output), "bytes": output.stat().st_size}, given["json"], given["quiet"])
