-- A directory as a buffer.
local content = require("farhand.content")
local entries = require("farhand.entries")
local names = require("farhand.names")
local ui = require("farhand.ui")
local url = require("farhand.url")
local api = vim.api

local M = {}

--- An entry's name, with a final slash if it leads to a directory.
function M.label(entry)
  local is_directory = entry.type == "directory" or entry.target_type == "directory"
  return entry.name .. (is_directory and "/" or "")
end

local function prepare(document)
  local function map(key, description, action)
    vim.keymap.set("n", key, function()
      local label = document.entries[vim.fn.line(".") - 1]
      action(document, label and url.join(document.path, label))
    end, { buffer = document.buf, desc = description, nowait = true })
  end
  local function up()
    names.visit(document, url.parent(document.path))
  end
  map("<CR>", "Open this entry", function(_, path)
    return path and names.visit(document, path) or not path and up()
  end)
  map("-", "Open the parent directory", up)
  map("%", "Create a file", entries.ask_to_create)
  map("d", "Create a directory", entries.ask_to_create_directory)
  map("R", "Rename this entry", entries.ask_to_rename)
  map("D", "Delete this entry", entries.ask_to_delete)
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
  document.entries = vim.list_extend(directories, files)
  document.version = "listed" -- `ls` gives none, so every report of the watch causes a refresh
  local lines = vim.list_extend({ "../" }, vim.tbl_map(ui.sanitized, document.entries))
  content.show(document.buf, { lines = lines })
  if first then
    prepare(document)
  end
end

return M
