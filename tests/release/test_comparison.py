"""The comparison that the other tests here rely on."""

from tests.release.breaks import GONE
from tests.release.support import losses, unlisted_losses


def test_a_removal_and_a_change_are_losses():
    assert losses({"a": "text", "b": "text", "c": None}, {"b": "number"}) == [
        "a is gone",
        "c is gone",
        "b was 'text', and is 'number'",
    ]


def test_an_addition_and_an_unknown_value_are_not():
    assert not losses({"a": "text", "b": None}, {"a": None, "b": "number", "c": "text"})


def test_a_listed_break_must_happen_as_it_is_listed():
    before, breaks = {"a": 1, "b": 1}, {"a": 2, "b": GONE}
    assert not unlisted_losses(before, {"a": 2}, breaks)
    assert unlisted_losses(before, before, breaks) == ["a was 2, and is 1", "b is listed as gone"]
