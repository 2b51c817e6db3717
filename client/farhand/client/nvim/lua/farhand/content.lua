-- Bytes to buffers and back. Neovim's own :read and :write do the converting, so 'fileencodings',
-- ++enc and the like mean what they always do. The bytes pass through its private temporary
-- directory, and stay there no longer than that one command.
local ui = require("farhand.ui")
local api = vim.api

local M = {}

local FORMAT_OPTIONS = { "binary", "fileencoding", "fileformat", "bomb", "endofline" }
if vim.fn.exists("+endoffile") == 1 then -- a final CTRL-Z, since 0.9
  table.insert(FORMAT_OPTIONS, "endoffile")
end

local function with_file(use)
  local path = vim.fn.tempname()
  local ok, result = pcall(use, path)
  os.remove(path)
  if vim.fn.bufexists(path) == 1 then -- :read and :write give the name a buffer
    pcall(api.nvim_command, "noautocmd bwipeout " .. vim.fn.bufadd(path))
  end
  if not ok then
    error(result, 0)
  end
  return result
end

local function run_silently(buf, command, path)
  local problem
  api.nvim_buf_call(buf, function()
    local line = command .. " " .. vim.fn.fnameescape(path)
    problem = select(2, pcall(api.nvim_command, "silent noautocmd keepalt lockmarks " .. line))
  end)
  if problem then
    error(problem, 0)
  end
end

local function written_bytes(buf, range, arguments)
  return with_file(function(path)
    local flags = vim.o.cpoptions
    vim.o.cpoptions = flags:gsub("[+F]", "") -- or the buffer would count as saved, or be renamed
    local ok, problem = pcall(run_silently, buf, range .. "write " .. arguments, path)
    vim.o.cpoptions = flags
    assert(ok, problem)
    local file = assert(io.open(path, "rb"))
    local bytes = file:read("*a")
    file:close()
    return bytes
  end)
end

local function read_into(buf, bytes, arguments)
  with_file(function(path)
    local file = assert(io.open(path, "wb"))
    assert(file:write(bytes))
    assert(file:close())
    run_silently(buf, "read ++edit " .. arguments, path)
  end)
  local is_empty = api.nvim_buf_line_count(buf) == 1
  api.nvim_buf_set_lines(buf, 0, 1, true, {})
  return is_empty
end

--- The buffer's `{ lines, ...format }`.
function M.of(buf)
  local text = { lines = api.nvim_buf_get_lines(buf, 0, -1, true) }
  for _, name in ipairs(FORMAT_OPTIONS) do
    text[name] = vim.bo[buf][name]
  end
  return text
end

local function parse(bytes, arguments)
  local buf = api.nvim_create_buf(false, true)
  local options = vim.bo[buf]
  options.undolevels, options.fixendofline, options.modifiable = -1, false, true
  options.binary = arguments == "++bin"
  local ok, text = pcall(function()
    local is_empty = read_into(buf, bytes, arguments)
    local text = M.of(buf)
    text.lines = is_empty and {} or text.lines
    text.exact = select(2, pcall(written_bytes, buf, "", "")) == bytes
    return text
  end)
  pcall(api.nvim_command, "noautocmd bwipeout! " .. buf)
  return ok and text or error(text, 0)
end

--- `{ lines, ...format }`, which would be written as these very bytes. `arguments` is v:cmdarg.
function M.decode(bytes, arguments)
  local text = parse(bytes, vim.trim(arguments or ""))
  return text.exact and text or parse(bytes, "++bin")
end

-- Only the lines that differ are replaced, so that marks, folds and the cursor keep their places.
local function replace_lines(buf, new)
  local old = api.nvim_buf_get_lines(buf, 0, -1, true)
  local head, tail, shorter = 0, 0, math.min(#old, #new)
  if #old > 1 then -- an empty buffer also gives one empty line
    while head < shorter and old[head + 1] == new[head + 1] do
      head = head + 1
    end
    while head + tail < shorter and old[#old - tail] == new[#new - tail] do
      tail = tail + 1
    end
  end
  api.nvim_buf_set_lines(buf, head, #old - tail, true, vim.list_slice(new, head + 1, #new - tail))
end

--- Make `text` the buffer's unmodified content. A `reload` is an undo step of its own.
function M.show(buf, text, reload)
  local options = vim.bo[buf]
  local levels, modifiable = api.nvim_buf_get_option(buf, "undolevels"), options.modifiable
  options.modifiable = true
  api.nvim_buf_call(buf, function()
    if reload then
      options.undolevels = levels -- setting it ends the last step
    elseif vim.fn.undotree().seq_last > 0 then
      pcall(api.nvim_command, "undojoin") -- with the step in which :edit emptied the buffer
    else
      options.undolevels = -1
    end
    -- Marks and quickfix entries already count the lines of the text that is only now arriving.
    ui.under(reload and "" or "lockmarks", function()
      replace_lines(buf, text.lines)
    end)
    options.undolevels = levels
  end)
  for _, name in ipairs(FORMAT_OPTIONS) do
    if text[name] ~= nil and text[name] ~= options[name] then
      options[name] = text[name]
    end
  end
  options.fixendofline, options.modifiable, options.modified = false, modifiable, false
end

--- The bytes that :write would give for lines `first` to `last`, or for all. Raises an error
--- where :write would put a stand-in for a character that the encoding lacks.
function M.encode(buf, arguments, first, last)
  local bytes = written_bytes(buf, first and ("%d,%d"):format(first, last) or "", arguments)
  local encoding = arguments:match("%+%+enc=(%S+)") or vim.bo[buf].fileencoding
  if encoding ~= "" and encoding ~= "utf-8" and not vim.bo[buf].binary then
    local format = arguments:match("%+%+ff=(%S+)") or vim.bo[buf].fileformat
    local back = parse(bytes, ("++enc=%s ++ff=%s"):format(encoding, format)).lines
    local lines = api.nvim_buf_get_lines(buf, (first or 1) - 1, last or -1, true)
    if table.concat(back, "\n") ~= table.concat(lines, "\n") then
      error(("%s cannot hold all of this text; try :set fileencoding=utf-8"):format(encoding), 0)
    end
  end
  return bytes
end

return M
