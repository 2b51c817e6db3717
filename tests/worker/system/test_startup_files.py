import pytest
from hypothesis import given
from hypothesis import strategies as st

from farhand.worker.system.login_shell import parse_report
from farhand.worker.system.startup_files import Sources


@pytest.mark.parametrize(
    ("text", "sourced"),
    [
        (
            'export D="$HOME/.nvm"\n[ -s "$D/nvm.sh" ] && \\. "$D/nvm.sh"',
            ["/h/.nvm/nvm.sh"],
        ),
        ("if true; then source ~/a; fi\n# source ~/b", ["/h/a"]),
        ("for f in ~/.{a,b}; do . $f; done", ["/h/.a", "/h/.b"]),
        ('. "${UNSET:-$HOME/.config}/env"', ["/h/.config/env"]),
        (". $UNSET/env", []),
    ],
)
def test_what_a_file_sources_is_found(text, sourced):
    assert sorted(Sources({"HOME": "/h"}).named_in(text)) == sourced


PIECES = ["A=", "$A", "${A:-", "}", "{a,b}", ". ", "for A in ", "'", '"', " ", ";", "\n", "~", "\\"]


@given(st.lists(st.sampled_from(PIECES), max_size=80).map("".join))
def test_any_text_names_a_bounded_number_of_files(text):
    named = list(Sources({"HOME": "/h", "A": "$A$A"}).named_in(text))
    assert len(named) <= 200 * text.count(". ")


@given(st.binary(), st.dictionaries(st.from_regex(r"X\w*", fullmatch=True), st.text()))
def test_a_report_is_read_whole_whatever_surrounds_it(noise, variables):
    mark = "0123456789abcdef"
    report = "".join(f"{mark}V{name}={value}" for name, value in variables.items())
    unfinished = noise + f"{report}{mark}U0027\n".encode()
    assert parse_report(unfinished, mark, "sh") is None
    found, _ = parse_report(unfinished + f"{mark}Z".encode() + noise, mark, "sh")
    assert (found.variables, found.umask) == (variables, 0o027)
