-- A directory as a buffer.
local content = require("farhand.content")
local ui = require("farhand.ui")
local url = require("farhand.url")
local api = vim.api

local M = {}

--- An entry's name, with a final slash if it leads to a directory.
function M.label(entry)
  local is_directory = entry.type == "directory" or entry.target_type == "directory"
  return entry.name .. (is_directory and "/" or "")
end

-- The buffer is opened by its number, so that a file's name is never part of a command.
local function visit(document, path)
  local buf = vim.fn.bufadd(url.format(document.host, path))
  vim.bo[buf].buflisted = true
  if document.sudo and not api.nvim_buf_is_loaded(buf) then
    vim.b[buf].farhand_sudo = true
  end
  vim.cmd("buffer " .. buf)
end

local function prepare(document)
  local function up()
    visit(document, url.parent(document.path))
  end
  local function enter()
    local label = document.entries[vim.fn.line(".") - 1]
    return label and visit(document, url.join(document.path, label)) or not label and up()
  end
  vim.keymap.set("n", "<CR>", enter, { buffer = document.buf, desc = "Open this entry" })
  vim.keymap.set("n", "-", up, { buffer = document.buf, desc = "Open the parent directory" })
  vim.bo[document.buf].filetype = "farhand"
  api.nvim_buf_call(document.buf, function()
    vim.cmd([[syntax match Directory ".*/$"]])
  end)
end

--- `result` is that of a gathered `ls`.
function M.show(document, result)
  local directories, files, first = {}, {}, not document.entries
  for _, entry in ipairs(result.rows) do
    local label = M.label(entry)
    table.insert(vim.endswith(label, "/") and directories or files, label)
  end
  document.entries, document.path = vim.list_extend(directories, files), result.path
  document.version = "listed" -- `ls` gives none, so every report of the watch causes a refresh
  local lines = vim.list_extend({ "../" }, vim.tbl_map(ui.sanitized, document.entries))
  content.show(document.buf, { lines = lines })
  if first then
    prepare(document)
  end
end

return M
