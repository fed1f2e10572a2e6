"""Loading drops a field that has lost its name, without a word. This catches one that the engine drops."""

from pathlib import Path

import numpy as np
import pytest

import serried as sr
from serried.ecs.saving import container
from serried.ecs.saving.api import as_bytes
from serried.ecs.schema.declarations import latest_declared
from tests.project import specimens

FILES = sorted(Path(__file__).parent.glob("specimens_*.save"))


def document_in(data):
    return container.unpack(data, sr.World().thread_pool)


def classes_in(document):
    """The role, the name, the entity if it has one, and the fields of all but the holders of assets."""
    for table in document["tables"]:
        for name, fields in table["components"].items():
            if name.startswith("serried."):
                yield "component", name, int(table["ids"][0]), fields
    yield from (("resource", name, None, fields) for name, fields in document["resources"].items())
    yield from (("message", name, None, each["fields"]) for name, each in document["messages"].items())


def meaning_of(stored):
    if "objects" in stored:
        return stored["objects"]
    values = stored["values"].tolist()
    if "assets" in stored:
        return [dict(stored["assets"])[each] for each in values]
    if "choices" in stored:
        return [[name for name, number in stored["choices"] if number == each] for each in values]
    return values


def spelt_out(stored, assets):
    """An asset with those that it refers to put in their places, since their order may change."""
    if isinstance(stored, np.ndarray):
        return stored.tolist()
    if isinstance(stored, dict):
        return {name: spelt_out(each, assets) for name, each in stored.items()}
    if isinstance(stored, list) and len(stored) == 2 and isinstance(stored[0], str) and stored[0] == "shared":
        return spelt_out(assets[stored[1]], assets)
    return [spelt_out(each, assets) for each in stored] if isinstance(stored, list) else stored


def is_within(old, new):
    if isinstance(old, dict):
        return all(name in new and is_within(each, new[name]) for name, each in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def before_and_after(path):
    specimens.stored_schemas("component")
    (world := sr.World()).load(path)
    return document_in(path.read_bytes()), document_in(as_bytes(world))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_every_field_comes_back_with_its_value(path):
    before, after = before_and_after(path)
    kept = {(role, name, entity): fields for role, name, entity, fields in classes_in(after)}
    for role, name, entity, fields in classes_in(before):
        schema = latest_declared(role, name)
        successors = {old: f.name for f in schema.fields for old in (*f.options.renamed_from, f.name)}
        for old, stored in fields.items():
            assert old in successors, f"{name}.{old} would be dropped: mark its successor `renamed_from`"
            now = kept[role, schema.name, entity][successors[old]]
            assert meaning_of(now) == meaning_of(stored), f"{name}.{old}"


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_every_asset_comes_back_with_its_fields_and_its_edits(path):
    before, after = before_and_after(path)
    for key in "assets", "asset_states":
        old, new = (
            [
                spelt_out(each, document["assets"])
                for each in document[key]
                if not isinstance(each, np.ndarray)
            ]
            for document in (before, after)
        )
        assert old
        assert [each for each in old if not any(is_within(each, other) for other in new)] == []


def test_every_class_that_the_engine_stores_has_a_specimen():
    documents = [document_in(path.read_bytes()) for path in FILES]
    found = {(role, name) for each in documents for role, name, _, _ in classes_in(each)}
    schemas = [schema for role in specimens.ROLES for schema in specimens.stored_schemas(role)]
    missing = {s.name for s in schemas if not any((s.role, name) in found for name in (s.name, *s.old_names))}
    assets = {asset["class"] for each in documents for asset in each["assets"] if isinstance(asset, dict)}
    assert missing | (specimens.stored_asset_names() - assets) == set(), "add a file: see specimens.py"


def test_a_new_file_of_specimens_can_be_made_and_loaded(tmp_path):
    (world := specimens.build()).save(tmp_path / "new.save")
    (other := sr.World()).load(tmp_path / "new.save")
    assert other.state_hash() == world.state_hash()
