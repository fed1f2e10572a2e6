"""What is public is a promise, so no change to it passes unseen."""

import difflib
import inspect
import re
import sys

import serried as sr
from manual import surface


def everything(entries, prefix=""):
    for entry in entries:
        yield prefix + entry.name, entry
        yield from everything(entry.members, f"{prefix}{entry.name}.")


def test_the_public_names_and_signatures_are_those_that_were_pinned():
    pinned, actual = surface.PINNED.read_text(encoding="utf-8").splitlines(), surface.as_text().splitlines()
    difference = "\n".join(difflib.unified_diff(pinned, actual, "pinned", "now", lineterm="", n=1))
    assert not difference, f"If this is meant, and breaks no program, run `python run.py api`.\n{difference}"


def test_every_public_name_and_method_has_a_docstring():
    bare = [
        name
        for name, entry in everything(surface.Survey().entries)
        if not entry.doc and entry.kind not in ("field", "value", "attribute")
        if not (entry.name in surface.HOOKS or entry.name.startswith("__"))
    ]
    assert bare == []


def test_every_class_that_a_user_is_handed_is_exported():
    entries = surface.Survey().entries
    reached = [entry for entry in entries if not entry.is_exported]
    assert [each.name for each in reached] == []  # So each can be imported for an annotation.
    spelt = " ".join(part for _, each in everything(entries) for part in [*each.signatures, each.annotation])
    assert re.findall(r"\b_[A-Z]\w*", spelt) == []


def test_no_two_packages_export_the_same_name():
    packages = re.findall(r"^from (\S+) import \*", inspect.getsource(sr), re.MULTILINE)
    assert sorted(name for each in packages for name in sys.modules[each].__all__) == sr.__all__
