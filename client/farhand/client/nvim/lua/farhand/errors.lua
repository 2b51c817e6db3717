-- A host's compiler messages, as a quickfix list of farhand:// buffers.
local ui = require("farhand.ui")
local url = require("farhand.url")
local api = vim.api

local M = {}

-- 'errorformat' looks for a file on this machine before it believes in a change of directory, so
-- the lines are parted by directory here. The messages are those of make and ninja.
local function by_directory(lines, start)
  local stack, parts = { start }, { { directory = start, lines = {} } }
  for _, line in ipairs(lines) do
    local verb, directory = line:match("^%S+: (%a+) directory [`'](.*)'$")
    if verb == "Entering" then
      table.insert(stack, url.resolve(stack[#stack], directory))
    elseif verb == "Leaving" and #stack > 1 then
      table.remove(stack)
    end
    if verb then
      table.insert(parts, { directory = stack[#stack], lines = {} })
    else
      table.insert(parts[#parts].lines, line)
    end
  end
  return parts
end

-- Neovim has made a local buffer for the name, or found one that has it under another spelling.
local function printed_name(buf, is_new, output)
  local full = api.nvim_buf_get_name(buf)
  if is_new then
    return vim.fn.bufname(buf)
  end
  return output:find(full, 1, true) and full or vim.fn.fnamemodify(full, ":.")
end

local function parse(part, format, place, items)
  local last, output, paths = vim.fn.bufnr("$"), table.concat(part.lines, "\n"), {}
  local found = vim.fn.getqflist({ lines = part.lines, efm = format }).items or {}
  for _, item in ipairs(found) do
    if item.bufnr > 0 and not paths[item.bufnr] then
      local name = printed_name(item.bufnr, item.bufnr > last, output)
      paths[item.bufnr] = url.resolve(part.directory, name)
    end
  end
  for buf in pairs(paths) do
    if buf > last then
      vim.cmd("noautocmd bwipeout " .. buf)
    end
  end
  for _, item in ipairs(found) do
    local path = paths[item.bufnr]
    if path then
      item.bufnr = vim.fn.bufadd(url.format(place.host, path))
      item.module = url.relative(place.path, path) or path
    end
    table.insert(items, item)
  end
end

--- Make a quickfix list of `lines`, which a command printed in the directory `place`. Returns how
--- many name a file. `options` are `title`, `format`, and `only_if_any` to make no list of none.
function M.list(lines, place, options)
  local items, count, first = {}, 0, nil
  for _, part in ipairs(by_directory(lines, place.path)) do
    parse(part, options.format, place, items)
  end
  for index, item in ipairs(items) do
    if item.bufnr > 0 and item.valid == 1 then
      count, first = count + 1, first or index
    end
  end
  if count > 0 or not options.only_if_any then
    vim.fn.setqflist({}, " ", { title = options.title, items = items, idx = first })
  end
  return count
end

--- The current buffer's 'errorformat'.
function M.format()
  return api.nvim_eval("&errorformat")
end

--- :FarhandErrors
function M.from_buffer()
  local place = url.parse(vim.b.farhand_directory or "")
  if not place then
    return ui.fail("this is not the buffer of :FarhandTerminal or :FarhandRun")
  end
  local options = { format = vim.b.farhand_errorformat, title = vim.b.farhand_directory }
  local count = M.list(api.nvim_buf_get_lines(0, 0, -1, true), place, options)
  vim.cmd("botright cwindow")
  ui.say(("%d in the quickfix list"):format(count))
end

return M
