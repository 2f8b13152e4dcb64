"""What every view of a model needs: its outputs by class, and users' text made safe to show."""

from typing import Any

from hashlearn.errors import InputError, quoted, suggestion
from hashlearn.features.classes import canonical
from hashlearn.model.model import Model


def labelled_outputs(model: Model, label: Any = None) -> dict[int, str | None]:
    """All of them, in the order that users see; or the one for this `label`."""
    if model.plan.task != "multiclass":
        if label is not None:
            raise InputError(f"--class is for a model of many classes, and this is a {model.plan.task} one")
        return {0: model.classes[1] if model.plan.task == "binary" else None}
    outputs: dict[int, str | None] = dict(zip(model.class_order.tolist(), model.classes, strict=True))
    if label is None:
        return outputs
    keep_case = model.plan.labelling.keep_case
    for output, name in outputs.items():
        if canonical(str(name), keep_case) == canonical(str(label), keep_case):
            return {output: name}
    raise InputError(f"--class {quoted(str(label))}: there is no such class; {suggestion(str(label), model.classes)}")


def refuse_kernels(model: Model) -> None:
    if not model.is_linear:
        raise InputError(
            "a model trained with --kernel has weights on support rows, and no table of features; "
            "`explain` and `report` work for it"
        )


def plain(text: str, limit: int = 1 << 30) -> str:
    """Terminal escapes, marks that turn the writing direction and the like are spelled out, as Python would."""
    text = text if len(text) <= limit else text[: limit - 1] + "…"
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
