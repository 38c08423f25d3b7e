"""`loads` tries a quicker parser first. A value that differed from the standard library's would change digests."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpwatch.text.jsontext import loads

TEXTS = {
    "integers at the edges of 64 bits": [
        str(sign * 2**bits + step) for sign in (1, -1) for bits in (53, 63, 64) for step in (-1, 0, 1)
    ],
    "huge integers": ["9" * 19, "-" + "9" * 19, "9" * 20, "1" + "0" * 30, "-" + "7" * 400, "3" * 4300],
    "beyond a float": [
        "1e999",
        "-1e999",
        "1e-999",
        "-1e-999",
        "1.7976931348623159e308",
        "0e999999999999",
        "1e99999999999",
    ],
    "zeros": ["-0", "0", "-0.0", "0.0", "-0e0", "0E+5"],
    "long floats": [
        "0.1000000000000000055511151231257827021181583404541015625",
        "9007199254740993.0",
        "9007199254740993." + "0" * 900 + "1",
        "2.2250738585072011e-308",
        "2.4703282292062327e-324",
        "2.4703282292062328e-324",
        "1" * 400 + "e-390",
        "0." + "0" * 400 + "1e400",
    ],
    "duplicate keys": ['{"a": 1, "b": 2, "a": 3}', '{"a": {"x": 1}, "\\u0061": {"y": 2}}'],
    "lone surrogates": [
        '"\\ud800"',
        '"\\udc00x"',
        '"\\ud800\\u0041"',
        '"\\udc00\\ud800"',
        '"\\ud800\\ud83d\\ude00"',
        '{"\\ud800": 1}',
    ],
    "pairs and controls": ['"\\ud83d\\ude00"', '"\\u0000\\/\\b"', '"\u2028\U0001f600\uffff"'],
}


def assert_same(text):
    """`repr` tells 1 from 1.0, 0.0 from -0.0, and one order of keys from another."""
    for document in (text, f'{{"in": [{text}]}}'):
        assert repr(loads(document)) == repr(loads(document.encode())) == repr(json.loads(document))


@pytest.mark.parametrize("kind", TEXTS)
def test_values_are_those_of_the_standard_library(kind):
    for text in TEXTS[kind]:
        assert_same(text)


@given(st.from_regex(r"-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,40})?([eE][+-]?[0-9]{1,3})?", fullmatch=True))
def test_any_number(text):
    assert_same(text)


def test_a_raw_surrogate_in_text_is_kept():
    assert loads('["\ud800"]') == ["\ud800"]


@pytest.mark.parametrize("text", ["01", "1.", "+1", "[1,]", '{"a": 1} x', "", "1" * 5000], ids=lambda text: text[:12])
def test_what_the_standard_library_refuses_is_refused(text):
    with pytest.raises(ValueError):
        loads(text)
