"""A model goes on with the settings that it began with. Any that the user repeats must agree."""

from collections.abc import Iterator, Mapping
from typing import Any

from hashlearn.errors import InputError
from hashlearn.features.classes import canonical
from hashlearn.model.model import Model
from hashlearn.read.table import column_key, matches
from hashlearn.settings import PERCEPTRONS, ROLES, Settings, option


def refuse_conflicts(model: Model, settings: Settings) -> None:
    if settings.hogwild and model.plan.update in PERCEPTRONS:
        raise InputError("--hogwild does not work with the model that is resumed, which is a perceptron")
    if model.plan.encoder.hashing is not None:
        raise InputError("--resume: this model has VW's hashing and update; go on with `hashlearn vw -i MODEL`")
    for name, asked, kept in _comparisons(model, settings):
        if asked is not None and asked != kept:
            raise InputError(
                f"{option(name)} {asked} conflicts with the model that is resumed, which has {kept or 'none'}"
            )


def _comparisons(model: Model, settings: Settings) -> Iterator[tuple[str, Any, Any]]:
    plan, labelling, encoder, columns = model.plan, model.plan.labelling, model.plan.encoder, settings.columns
    for name in "task", "bits", "loss", "quantile", "update", "rate", "l1", "l2", "seed":
        yield name, getattr(settings, name), getattr(plan, name)
    yield "crosses", _spelled(settings.crosses) or None, _spelled(plan.crosses)
    for name in "downsample", "downsampled":
        yield name, getattr(settings, name), getattr(labelling, name)
    if settings.positive is not None:
        yield "positive", canonical(settings.positive), canonical(model.classes[1]) if plan.task == "binary" else None
    if isinstance(settings.class_weight, Mapping):
        asked = {canonical(name, labelling.keep_case): weight for name, weight in settings.class_weight.items()}
        yield "class_weight", asked, labelling.class_weight
    elif not labelling.class_weight:
        yield "class_weight", settings.class_weight, None
    for name in "label", "weight", "offset", "id":
        asked_name, kept = getattr(columns, name), getattr(encoder, name)
        yield name, asked_name and column_key(asked_name), kept and column_key(kept)
    for name in "ngrams", "char_ngrams":
        yield name, getattr(columns, name), getattr(encoder, name)
    known = [*encoder.names, *encoder.ignored, encoder.label, encoder.weight, encoder.offset, encoder.id]
    for name, role in ("ignore", None), *ROLES.items():
        for pattern in getattr(columns, name):
            if role and not any(matches(each, pattern) for each in known if each is not None):
                yield name, pattern, "no such column"
            for field in encoder.fields:
                if matches(field.name, pattern) and field.role != role:
                    yield name, pattern, f"{field.name} as a {field.role} column"


def _spelled(crosses: tuple[tuple[str, ...], ...]) -> str:
    return ", ".join(sorted(":".join(sorted(map(column_key, cross))) for cross in crosses))
