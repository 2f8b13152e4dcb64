"""Models and data that have changed places on the command line."""

from pathlib import Path

from hashlearn.cli.options import Given, reading_from
from hashlearn.errors import InputError
from hashlearn.model.file import is_from_vw, is_model
from hashlearn.model.model import Model, load
from hashlearn.read.data import FORMAT_OF_SUFFIX, Files
from hashlearn.read.files import File


def refuse_replacing_data(output: Path) -> None:
    file = File(output)
    if file.size and file.suffix in FORMAT_OF_SUFFIX and not _is_any_model(output):
        raise InputError(f"{output}: this is data, and would be overwritten; name another file to write")


def refuse_replacing_a_model(output: Path) -> None:
    if _is_any_model(output):
        raise InputError(f"{output}: this is a model, and would be overwritten; name another file to write")


def model_from(given: Given) -> Model:
    return load(given["model"], loss=given.get("loss"), quantile=given.get("quantile"))


def data_from(given: Given) -> Files:
    data = Files(given["data"], reading_from(given))
    if (first := data.files[0].path) and _is_any_model(first):
        raise InputError(f"{first}: this is a model, where data is expected; --help shows the order")
    return data


def _is_any_model(path: Path) -> bool:
    return path.is_file() and (is_model(path) or is_from_vw(path))
