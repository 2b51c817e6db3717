import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from farhand.client.setup.commented_json import loads, with_member

GAPS = st.sampled_from(["", " ", "\n", '// "a", }\n', "/* , } */", "\r\n\t"])
VALUES = st.sampled_from([1, "//", "/*", '",}', [], {"b": ["\\"]}])
TABLES = st.dictionaries(st.sampled_from("abc"), VALUES)


def written(data, value):
    if not isinstance(value, dict):
        return data.draw(GAPS) + json.dumps(value) + data.draw(GAPS)
    members = [f"{written(data, key)}:{written(data, each)}" for key, each in value.items()]
    comma = "," * (bool(value) and data.draw(st.booleans()))
    return f"{data.draw(GAPS)}{{{','.join(members)}{comma}{data.draw(GAPS)}}}{data.draw(GAPS)}"


@given(st.data(), st.dictionaries(st.sampled_from("ab"), TABLES), st.none() | VALUES)
def test_one_member_changes_and_the_others_stay(data, document, value):
    text = written(data, document)
    assert loads(text) == document
    if value is None:
        document.get("a", {}).pop("b", None)
    else:
        document.setdefault("a", {})["b"] = value
    assert loads(with_member(text, ["a", "b"], value)) == document


@given(st.text('{}[]",:/*\\\n 1'))
def test_any_text_is_read_or_refused(text):
    with suppress(ValueError):
        assert loads(text) is not None
