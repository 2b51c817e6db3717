-- One buffer for each file. A buffer takes the name by which its host knows the path, so that
-- /~/notes and /home/me/notes are the same one.
local documents = require("farhand.documents")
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
  vim.schedule(function()
    return documents.is_open(document) and api.nvim_buf_delete(document.buf, { force = true })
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
