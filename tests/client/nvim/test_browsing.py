"""Listings, completion, grep, help and health."""

import shutil

import pytest

from farhand.client.setup.plugins import NVIM_PLUGIN
from tests.support.nvim import url
from tests.support.waiting import wait_until

pytestmark = pytest.mark.parametrize("remote", ["asyncssh"], indirect=True)
ODD_NAME = "a b|let g:ran=1|%#$HOME`x`*[1]'\"é"


def test_a_listing_opens_entries_and_follows_changes(nvim, remote):
    (remote.dir / "sub").mkdir()
    names = [ODD_NAME, "line\nbreak", "stray\udcff"]
    for number, name in enumerate(names):
        (remote.dir / "sub" / name).write_text(f"{number}\n")
    nvim.edit(url(remote.name, remote.dir))
    assert nvim.lines == ["../", "sub/"]
    (remote.dir / "added").touch()
    wait_until(lambda: nvim.lines == ["../", "sub/", "added"])
    nvim.type("2G<CR>")
    for number, name in enumerate(names):
        wait_until(lambda: nvim.lines == ["../", ODD_NAME, "line^Jbreak", "stray\udcff"])
        nvim.type(f"{number + 2}G<CR>")
        wait_until(lambda: nvim.lines == [str(number)])  # noqa: B023
        nvim.lines = ["saved"]
        nvim.save()
        assert (remote.dir / "sub" / name).read_text() == "saved\n"
        nvim.type("<C-^>")
    nvim.type("-")
    wait_until(lambda: nvim.lines == ["../", "sub/", "added"])
    assert not nvim.eval("exists('g:ran')")


def test_the_home_directory_is_a_tilde(nvim, remote):
    (remote.home / "at-home").write_text("here\n")
    nvim.edit(url(remote.name, "/~/at-home"))
    assert nvim.lines == ["here"]
    nvim.edit(url(remote.name, ""))
    assert "at-home" in nvim.lines


def test_tab_completes_hosts_and_paths(nvim, remote):
    (remote.dir / "sub").mkdir()
    (remote.dir / "sub" / ODD_NAME).write_text("odd\n")
    (remote.dir / "sub" / "b").write_text("second\n")
    start = f":edit farhand://asyncs<Tab>{str(remote.dir)[1:]}/s<Tab>"
    nvim.type(f"{start}<Tab><CR>")
    wait_until(lambda: nvim.lines == ["odd"])
    nvim.type(f"{start}<Tab><Tab><CR>")
    wait_until(lambda: nvim.lines == ["second"])
    assert nvim.call("maparg", "<Tab>", "c") == ""


def test_grep_fills_the_quickfix_list(nvim, remote):
    (remote.dir / ODD_NAME).write_text("hay\nhay\na Needle (here\n")
    (remote.dir / "z.py").write_text("needle (here\n")
    nvim.command(f"FarhandGrep -i -F needle (here {url(remote.name, remote.dir)}")
    nvim.wait_for_message("2 matches")
    nvim.command("cfirst")
    assert nvim.eval("[line('.'), getline('.')]") == [3, "a Needle (here"]
    nvim.command("FarhandGrep -g *.py e+dle")
    nvim.wait_for_message("1 match")
    assert [item["module"] for item in nvim.call("getqflist")] == ["z.py"]
    nvim.command(f"FarhandGrep ( {url(remote.name, remote.dir)}")
    nvim.wait_for_message("farhand: ")


def test_health_reports_the_daemon_or_a_missing_program(nvim, remote):
    nvim.command("checkhealth farhand")
    wait_until(lambda: f"answers at {remote.sandbox.socket}" in "\n".join(nvim.lines))
    nvim.command("bwipeout! | let g:farhand_command = ['/no/such/farhand'] | checkhealth farhand")
    wait_until(lambda: "cannot run /no/such/farhand" in "\n".join(nvim.lines))


def test_help_covers_every_command_and_its_tags_are_current(nvim, remote):
    for command in nvim.call("getcompletion", "Farhand", "command"):
        nvim.command(f"help :{command}")
        assert f"*:{command}*" in nvim.call("getline", ".")
    shutil.copy(NVIM_PLUGIN / "doc/farhand.txt", remote.dir)
    nvim.command(f"helptags {remote.dir}")
    assert (remote.dir / "tags").read_text() == (NVIM_PLUGIN / "doc/tags").read_text()
