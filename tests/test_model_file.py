import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from toys import column, shop_rows, train

import hashlearn
from hashlearn.model import file
from hashlearn.model.file import read_model, write_model


@pytest.fixture
def saved(cli):
    return Path(train(cli, ["1 |u tea", "-1 |u gin"]))


@pytest.mark.parametrize("options", [(), ("--task", "multiclass"), ("--loss", "quantile"), ("--cross", "user:item")])
def test_a_loaded_model_saves_to_the_same_bytes(cli, options):
    path = Path(train(cli, shop_rows(200), *options))
    model = hashlearn.load(path)
    model.save("copy.hl")
    model.state()
    model.save("from-the-table.hl")
    assert path.read_bytes() == Path("copy.hl").read_bytes() == Path("from-the-table.hl").read_bytes()


def test_a_model_with_no_features_survives(cli):
    model = train(cli, ["1 |", "1 |", "-1 |"] * 100)
    hashlearn.load(model).save("copy.hl")
    assert column(cli, "copy.hl", ["|"]) == pytest.approx(2 / 3, abs=0.02)


def test_the_file_is_safetensors_with_only_the_slots_in_use(saved):
    with safe_open(saved, "numpy") as stored:
        description = json.loads(stored.metadata()["hashlearn"])
        assert (description["version"], description["classes"], description["plan"]["bits"]) == (1, ["-1", "1"], 16)
        assert stored.get_tensor("cells").shape == (2, 3)
        assert stored.get_tensor("checksum")[0] == zlib.crc32(saved.read_bytes()[:-4])
    assert b"tea" not in saved.read_bytes()


def test_every_truncation_addition_and_changed_byte_is_an_error(saved):
    whole = saved.read_bytes()
    damaged = [whole[:length] for length in range(len(whole))] + [whole + b"\0", whole * 2]
    damaged += [whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in range(len(whole))]
    for each in damaged:
        saved.write_bytes(each)
        with pytest.raises(hashlearn.InputError, match=r"m\.hl"):
            hashlearn.load(saved)


@pytest.mark.parametrize("change", [{"version": file.FORMAT_VERSION + 1}, {"hash": "another"}])
def test_a_newer_format_or_another_hash_is_refused(cli, saved, change):
    description, snapshot = read_model(saved)
    write_model(saved, description | change, snapshot)
    assert "upgrade hashlearn" in cli.error("predict", saved, "m.vw")


def test_a_slot_outside_the_table_is_refused(saved):
    description, snapshot = read_model(saved)
    write_model(saved, description, snapshot._replace(slots=np.array([1, 1 << 16], np.uint32)))
    with pytest.raises(hashlearn.InputError, match="malformed"):
        hashlearn.load(saved)


def test_data_given_as_the_model_is_refused(cli, saved):
    assert "m.vw: this is not a hashlearn model" in cli.error("predict", "m.vw", "m.vw")
