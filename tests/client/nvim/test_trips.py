"""How many times each action waits for its host, counted at the plugin's connection."""

import pytest

from tests.support.nvim import url
from tests.support.policy import plant
from tests.support.waiting import wait_until

pytestmark = pytest.mark.parametrize("remote", ["asyncssh"], indirect=True)
# A call is in the first round unless an answer came before it. An action has ended when its
# command returns, since each waits for as long as it takes here, and never for the background.
COUNTER = """
local rpc, ui = require("farhand.rpc"), require("farhand.ui")
ui.wait = function(is_done) return vim.wait(30000, is_done, 1) end
vim.ui.select = function() end
calls, answered, running = {}, 0, 0
local call = getmetatable(rpc.foreground).call
getmetatable(rpc.foreground).call = function(self, method, params, done, on_data)
  local mine, round = calls, answered + 1
  table.insert(calls, { method, round })
  local counts = method == "watch" and 0 or 1
  running = running + counts
  return call(self, method, params, function(...)
    running = running - counts
    local is_awaited = self == rpc.foreground and method ~= "cancel"
    if calls == mine and is_awaited then answered = math.max(answered, round) end
    return done and done(...)
  end, on_data)
end
"""
IS_QUIET = "return running == 0"
ACTION = "calls, answered = {}, 0 local action = ... loadstring(action)() return answered"


def test_open_save_list_and_search_take_one_round_trip(nvim, remote):
    names = ["a.txt", "b.txt", "c.txt", "d.txt", "Makefile", "sub/x", "other/x"]
    plant(remote.dir, dict.fromkeys(names, "needle\n"))
    top = url(remote.name, remote.dir)
    nvim.lua(COUNTER)
    start = "{line = 0, character = 0}"
    places = [
        f"{{uri = '{top}/{c}.txt', range = {{start = {start}, ['end'] = {start}}}}}" for c in "bcd"
    ]
    commands = [
        f"edit {top}/sub/",
        f"edit {top}/other",
        f"edit {top}/Makefile",
        f"edit {top}/a.txt",
    ]
    commands += ["write", "FarhandFind", "FarhandGrep needle"]
    actions = [f"vim.cmd('{command}')" for command in commands]
    actions += [f"vim.lsp.util.locations_to_items({{{', '.join(places)}}}, 'utf-16')"]
    rounds = {}
    for action in actions:
        rounds[action] = nvim.lua(ACTION, action)
        wait_until(lambda: nvim.lua(IS_QUIET))
    assert rounds == dict.fromkeys(actions, 1)


def test_a_report_from_before_a_save_does_not_fetch_the_file_again(nvim, remote):
    (file := remote.dir / "a.txt").write_text("old\n")
    nvim.lua(COUNTER)
    # The first watch's reports are held back until the save is under way.
    nvim.lua("""local background = require("farhand.rpc").background
    background.call = function(self, method, params, done, on_data)
      if method == "watch" then
        background.call = nil
        on_data, report = function(change) first = first or change end, on_data
      end
      return getmetatable(self).call(self, method, params, done, on_data)
    end""")
    nvim.edit(url(remote.name, file))
    wait_until(lambda: nvim.lua("return first"))
    nvim.lines = ["new"]
    nvim.lua("calls = {} vim.schedule(function() report(first) end) vim.cmd('write')")
    wait_until(lambda: nvim.lua(IS_QUIET) and "watch" in dict(nvim.lua("return calls")))
    assert "read" not in dict(nvim.lua("return calls"))
    file.write_text("old\n")
    wait_until(lambda: nvim.lines == ["old"])
