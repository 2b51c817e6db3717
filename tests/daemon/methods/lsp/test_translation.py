"""What an editor and a server are told of each other's messages."""

import json
from contextlib import suppress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farhand.daemon.methods.lsp.translation import Translator
from farhand.daemon.methods.lsp.uris import UriMap
from farhand.protocol import lsp

FOREIGN = ["farhand://other/x", "farhand://box/../other/x", "term://id", "scp://other/x", "/etc/x"]
FOREIGN += ["file:x", "file:///a%00b", "zipfile:///a::b", "untitled:1"]
PLACES = [
    lambda uri: {"uri": uri},
    lambda uri: {"targetUri": uri},
    lambda uri: {"target": uri},
    lambda uri: {"edit": {"changes": {uri: []}}},
    lambda uri: {"documentChanges": [{"kind": "rename", "newUri": uri}]},
    lambda uri: {"relatedInformation": [{"location": {"uri": uri}}]},
    lambda uri: {"command": {"arguments": [{"changes": {uri: []}}]}},
]


def uri_map(host="box"):
    return UriMap(host, home="/home/me", root="/srv/app", real_root="/data/app", local_root=None)


def unframed(data):
    return [json.loads(body) for body in lsp.Decoder().feed(data)]


def for_editor(**message):
    return unframed(Translator(uri_map()).from_server(json.dumps(message).encode())[0])


@pytest.mark.parametrize("place", PLACES)
def test_only_the_hosts_files_can_be_named(place):
    mapped = place("farhand://box/etc/x")
    for uri in "file:///etc/x", "FILE://other/../../etc/x", "file:/etc/x", "file:////etc/x":
        assert for_editor(id=1, result=place(uri))[0]["result"] == mapped
    for uri in FOREIGN:
        [refusal] = for_editor(id=1, result=place(uri))
        assert repr(uri) in refusal["error"]["message"]
        notice, answer = for_editor(id=1, result=[place(uri), place("file:///etc/x")])
        assert (notice["method"], answer["result"]) == ("window/showMessage", [mapped])


def test_the_web_may_be_linked_to_but_not_opened():
    link = dict.fromkeys(["target", "href", "schemaUri"], "https://example.org/")
    assert for_editor(id=1, result=link)[0]["result"] == link
    [notice] = for_editor(id=1, method="window/showDocument", params={"uri": "http://localhost/"})
    assert notice["method"] == "window/showMessage"
    params = {"uri": "file:///x", "external": True}
    [shown] = for_editor(id=1, method="window/showDocument", params=params)
    assert shown["params"] == {"uri": "farhand://box/x"}


def test_the_editor_is_not_made_to_watch_this_machine():
    kept, watch = {"method": "textDocument/hover"}, {"method": "workspace/didChangeWatchedFiles"}
    params = {"registrations": [watch, kept]}
    [request] = for_editor(id=1, method="client/registerCapability", params=params)
    assert request["params"] == {"registrations": [kept]}


def test_a_bare_uri_is_mapped_and_text_is_not():
    assert for_editor(id=1, result="file:///a.h")[0]["result"] == "farhand://box/a.h"
    uri = "file:///a"
    item = {"label": uri, "newText": uri, "contents": {"value": uri}, "data": {"uri": uri}}
    assert for_editor(id=1, result=[item])[0]["result"] == [item]


def test_links_in_markdown_lead_to_the_host_and_quoted_code_is_left_alone():
    code = "`[a](file:///a)`\n```md\n[a](file:///a)\n```\n[web](https://example.org/)"
    hover = {"contents": {"kind": "markdown", "value": f"{code} [b](file:///a%20b.go#L3)"}}
    shown = for_editor(id=1, result=hover)[0]["result"]["contents"]["value"]
    assert shown == f"{code} [b](farhand://box/a%20b.go#L3)"


@pytest.mark.parametrize(
    ("host", "authority"),
    [("web1+docker.app",) * 2, ("ssh://me@box:2222", "me@box:2222"), ("[::1]",) * 2],
)
@given(names=st.lists(st.text("a %2F#?é+~", min_size=1), min_size=1), escapes=st.booleans())
def test_any_name_comes_back_as_it_went(host, authority, names, escapes):
    uris, path = uri_map(host), "/x/" + "/".join(names)
    uris.escapes = escapes
    uri = f"farhand://{authority}{quote(path) if escapes else path}"
    assert uris.to_server(uri) == f"file://{quote(path)}"
    assert uris.to_editor(uris.to_server(uri)) == uri
    assert uris.to_server(f"farhand://{authority}2/x") == f"farhand://{authority}2/x"


@pytest.mark.parametrize(
    ("host", "authority"),
    [("Web1", "%21web1"), ("ssh://Me@box:22", "%21me@box:22"), ("[::1]", "%3D5b%3D3a%3D3a1%3D5d")],
)
def test_a_host_may_be_spelled_as_vs_code_spells_it(host, authority):
    uris = uri_map(host)
    assert uris.to_server(f"farhand://{authority}/srv/app") == "file:///srv/app"
    assert uris.to_editor("file:///usr/a.h") == f"farhand://{authority}/usr/a.h"
    assert uris.to_server("farhand://web1/x") == "farhand://web1/x"


def test_an_open_document_keeps_the_editors_spelling():
    uris = uri_map("me@box")
    for uri in "farhand://me%40box/~/a%2Bb", "untitled:1":
        uris.opened(uri)
        assert uris.to_editor(uris.to_server(uri)) == uri


words = st.sampled_from(
    [
        *("id", "method", "params", "result", "uri", "changes", "registrations", "textDocument"),
        *("initialize", "client/registerCapability", "window/showDocument", "rootUri"),
        *("textDocument/didOpen", "file:///\ud800", "farhand://box/\ud800", "file:///x"),
    ]
)
values = st.recursive(
    st.none() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
)


@given(st.fixed_dictionaries({}, optional={"method": words, "params": values, "result": values}))
def test_any_message_is_passed_on_or_called_malformed(message):
    translator, body = Translator(uri_map()), json.dumps(message).encode()
    with suppress(lsp.Malformed):
        assert len(unframed(translator.from_editor(body)[0])) == 1
    with suppress(lsp.Malformed):
        assert unframed(translator.from_server(body)[0])
