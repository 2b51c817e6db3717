-- One buffer for each file. A buffer takes the file's real path for its name, so that /~/notes,
-- /home/me/notes and a link to it are the same one, and language servers know it by that name too.
local documents = require("farhand.documents")
local rpc = require("farhand.rpc")
local ui = require("farhand.ui")
local url = require("farhand.url")
local api = vim.api

local M = {}

-- bufnr() would take the name for a pattern.
function M.buffer_named(name)
  return vim.fn.bufexists(name) == 1 and vim.fn.bufadd(name) or nil
end

local function switch_to(buf, modifier)
  vim.bo[buf].buflisted = true
  vim.cmd(("%s buffer %d"):format(modifier or "", buf))
end

--- Open `path` on the host of `place`, by number, so that a file's name is never part of a command.
function M.visit(place, path)
  local buf = vim.fn.bufadd(url.format(place.host, path))
  if place.sudo and not api.nvim_buf_is_loaded(buf) then
    vim.b[buf].farhand_sudo = true
  end
  switch_to(buf)
end

--- Ask for the document's real path. Returns a function that takes an action, and calls it once the
--- document has that path. `is_wanted_now` sends the question at once, beside the caller's own.
function M.resolver(document, is_wanted_now)
  local is_asked, is_answered, place, action
  local function act_if_ready()
    if is_answered and action then
      -- A read may have found the file under another spelling than the one that was asked about.
      local is_same = place and url.join(place.path, "") == url.normal(document.path .. "/")
      if is_same or place and vim.startswith(document.path, "~") then
        document.path = place.real_path
      end
      action()
    end
  end
  local function ask()
    is_asked = true
    rpc.foreground:call("upward", documents.params(document), function(_, result)
      is_answered, place = true, result
      act_if_ready()
    end)
  end
  if is_wanted_now then
    ask()
  end
  return function(next_action)
    action = next_action
    if is_asked then
      return act_if_ready()
    end
    ask()
  end
end

--- Name the buffer after the document's path, unless another has that name. Returns that other.
function M.adopt(document)
  local old, new = document.name, url.format(document.host, document.path)
  local other = M.buffer_named(new)
  if other == document.buf then -- Neovim disregards a final slash
    return nil
  elseif not other then
    document.name = new
    ui.under("keepalt", function()
      api.nvim_buf_set_name(document.buf, new)
    end)
    local remnant = M.buffer_named(old) -- Neovim keeps the old name in a new, empty buffer
    if remnant then
      api.nvim_buf_delete(remnant, {})
    end
  end
  return other
end

--- If `settle` has found that the file has a buffer already, show that one in place of this.
function M.give_way(document)
  if not document.original then
    return
  end
  for _, window in ipairs(vim.fn.win_findbuf(document.buf)) do
    api.nvim_win_call(window, function()
      switch_to(document.original, "keepalt keepjumps")
    end)
  end
  vim.schedule(function() -- it is not wiped out, since quickfix entries may lead to it
    return documents.is_open(document) and vim.cmd("silent bdelete! " .. document.buf)
  end)
end

--- For a buffer that is about to be filled. Returns false if it must give way instead.
function M.settle(document)
  document.original = M.adopt(document)
  if document.late then
    M.give_way(document)
  end
  return not document.original
end

return M
