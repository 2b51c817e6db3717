-- Acting on the places that a server names. Neovim would load their buffers one after another, edit
-- one before a slow host had filled it, and create, rename and delete files on this machine.
local documents = require("farhand.documents")
local url = require("farhand.url")
local api = vim.api

local M = {}

local function buffers_of(uris)
  local bufs, seen = {}, {}
  for _, uri in ipairs(uris) do
    if not seen[uri] and url.parse(uri) then
      seen[uri] = true
      table.insert(bufs, vim.fn.bufadd(uri))
    end
  end
  return bufs
end

local function uri_of(location)
  return location.uri or location.targetUri or ""
end

local function listing_locations(plain)
  return function(locations, ...)
    local bufs = buffers_of(vim.tbl_map(uri_of, locations))
    -- A single file is about to be shown. Of several, only a few lines are wanted.
    local is_glimpse = #bufs > 1
    local loaded = documents.load_all(bufs, is_glimpse)
    local ok, items = pcall(plain, locations, ...)
    for _, document in ipairs(is_glimpse and loaded or {}) do
      api.nvim_buf_delete(document.buf, { unload = true, force = true })
    end
    return ok and items or error(items, 0)
  end
end

local function showing_location(plain)
  return function(location, ...)
    documents.load_all(buffers_of({ uri_of(location) }))
    return plain(location, ...)
  end
end

local function load_for_editing(uris)
  local bufs = buffers_of(uris)
  documents.load_all(bufs)
  for _, buf in ipairs(bufs) do
    if not (documents.get(buf) or {}).version then
      error(("farhand: %s could not be read for the edit"):format(api.nvim_buf_get_name(buf)), 0)
    end
  end
end

local function change_file(change)
  local entries, options = require("farhand.entries"), change.options or {}
  local place, problem = url.parse(change.uri or change.oldUri), nil
  if change.kind == "create" then
    problem = entries.create(place, place.path, options.overwrite)
  elseif change.kind == "delete" then
    problem = entries.delete(place, place.path, options.recursive)
  else
    problem = entries.rename(place, place.path, url.parse(change.newUri).path, options.overwrite)
  end
  local excuses = { exists = options.ignoreIfExists, not_found = options.ignoreIfNotExists }
  if problem and not excuses[problem.code or ""] then
    error("farhand: " .. problem.message, 0)
  end
end

local function editing(plain)
  return function(edit, ...)
    local encoding, run, uris = { ... }, {}, {}
    if not edit.documentChanges then
      load_for_editing(vim.tbl_keys(edit.changes or {}))
      return plain(edit, ...)
    end
    -- Changes apply in order, since an edit may be to a file that has just been created.
    local function apply_run()
      load_for_editing(uris)
      plain(vim.tbl_extend("force", edit, { documentChanges = run }), unpack(encoding))
      run, uris = {}, {}
    end
    for _, change in ipairs(edit.documentChanges) do
      if change.kind and url.parse(change.uri or change.oldUri or "") then
        apply_run()
        change_file(change)
      else
        table.insert(run, change)
        table.insert(uris, change.textDocument and change.textDocument.uri or "")
      end
    end
    apply_run()
  end
end

function M.install()
  local util = vim.lsp.util
  local wrappers = {
    locations_to_items = listing_locations,
    jump_to_location = showing_location,
    show_document = showing_location,
    apply_workspace_edit = editing,
  }
  for name, wrap in pairs(wrappers) do
    util[name] = util[name] and wrap(util[name])
  end
end

return M
