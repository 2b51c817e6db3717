-- The warning and :FarhandDiff, for when the file and the buffer have both changed.
local content = require("farhand.content")
local documents = require("farhand.documents")
local rpc = require("farhand.rpc")
local ui = require("farhand.ui")
local api = vim.api

local M = {}

--- Returns the warning about `version`. From then on :w! may overwrite it, but no later version.
function M.record(document, version)
  document.conflicting = version
  local name = document.path:match("[^/]*$")
  if version == "absent" then
    return ("%s was removed from %s; :w! creates it again"):format(name, document.host)
  end
  return ("%s changed on %s; see :FarhandDiff, or use :w!"):format(name, document.host)
end

local function show_beside(document, window, bytes)
  local buf = api.nvim_create_buf(false, true)
  content.show(buf, content.decode(bytes, document.arguments))
  local options = vim.bo[buf]
  options.bufhidden, options.undofile, options.modifiable = "wipe", false, false
  options.syntax = vim.bo[document.buf].syntax
  pcall(api.nvim_buf_set_name, buf, "host://" .. document.host .. document.path)
  api.nvim_set_current_win(window)
  vim.cmd("diffthis | rightbelow vertical sbuffer " .. buf .. " | diffthis")
  api.nvim_set_current_win(window)
  document.compared = buf
end

function M.diff()
  local document, window = documents.get(api.nvim_get_current_buf()), api.nvim_get_current_win()
  if not document or document.entries then
    return ui.fail("this is not a farhand:// file")
  end
  local ended = false
  documents.fetch(rpc.foreground, document, function(problem, bytes, version)
    ended = true
    if problem then
      return ui.fail(problem.message)
    end
    if api.nvim_win_is_valid(window) and api.nvim_win_get_buf(window) == document.buf then
      if document.compared and api.nvim_buf_is_valid(document.compared) then
        api.nvim_buf_delete(document.compared, { force = true })
      end
      show_beside(document, window, bytes or "")
      document.conflicting = version
    end
  end)
  ui.wait(function()
    return ended
  end)
end

return M
