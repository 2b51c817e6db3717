-- Acting on the places that a server names. Neovim would load their buffers one after another, edit
-- one before a slow host had filled it, and create, rename and delete files on this machine.
local documents = require("farhand.documents")
local url = require("farhand.url")
local api = vim.api

local M = {}

-- The buffer for each of these that is a host's.
local function buffers_by_uri(uris)
  local bufs = {}
  for _, uri in ipairs(uris) do
    bufs[uri] = bufs[uri] or url.parse(uri) and vim.fn.bufadd(uri)
  end
  return bufs
end

-- Load the files, and return each one's buffer. Its name is not the URI if a link lay on the way.
local function load(uris)
  local bufs, originals = buffers_by_uri(uris), {}
  for _, document in ipairs((documents.load_all(vim.tbl_values(bufs)))) do
    originals[document.buf] = document.original
  end
  documents.load_all(vim.tbl_values(originals))
  return vim.tbl_map(function(buf)
    return originals[buf] or buf
  end, bufs)
end

local function uri_of(location)
  return location.uri or location.targetUri or ""
end

local function loaded_locations(locations)
  local bufs = load(vim.tbl_map(uri_of, locations))
  return vim.tbl_map(function(location)
    local buf, field = bufs[uri_of(location)], location.uri and "uri" or "targetUri"
    return vim.tbl_extend("force", location, { [field] = buf and api.nvim_buf_get_name(buf) })
  end, locations)
end

local function listing_locations(plain)
  return function(locations, ...)
    local bufs = vim.tbl_values(buffers_by_uri(vim.tbl_map(uri_of, locations)))
    -- A single file is about to be shown. Of several, only a few lines are wanted.
    if #bufs <= 1 then
      return plain(#bufs == 1 and loaded_locations(locations) or locations, ...)
    end
    local glimpses = documents.load_all(bufs, true)
    local ok, items = pcall(plain, locations, ...)
    for _, document in ipairs(vim.tbl_filter(documents.is_open, glimpses)) do
      api.nvim_buf_delete(document.buf, { unload = true, force = true })
    end
    return ok and items or error(items, 0)
  end
end

local function showing_location(plain)
  return function(location, ...)
    return plain(loaded_locations({ location })[1], ...)
  end
end

-- Load the files, and return the name to edit for each URI. A server may know a file by several
-- names. Only one of them is then returned, or its edits would be made twice.
local function names_to_edit(uris)
  local bufs, names, taken = load(uris), {}, {}
  for _, uri in ipairs(uris) do
    local buf = bufs[uri]
    local name = buf and api.nvim_buf_get_name(buf) or uri
    if buf and not (documents.get(buf) or {}).version then
      error(("farhand: the edit was not made, since %s could not be read"):format(name), 0)
    elseif name == uri then
      names[uri] = name
    elseif not (bufs[name] or taken[name]) then
      if vim.bo[buf].modified then -- the server has read the link, and not the buffer
        error(("farhand: the edit was not made; save %s first"):format(name), 0)
      end
      names[uri], taken[name] = name, true
    end
  end
  return names
end

local function with_files_loaded(changes)
  local loaded = {}
  for uri, name in pairs(names_to_edit(vim.tbl_keys(changes))) do
    loaded[name] = changes[uri]
  end
  return loaded
end

local function with_documents_loaded(changes)
  local function edited_uri(change)
    return change.textDocument and change.textDocument.uri or ""
  end
  local names, loaded = names_to_edit(vim.tbl_map(edited_uri, changes)), {}
  for _, change in ipairs(changes) do
    local name = names[edited_uri(change)]
    if name and name ~= edited_uri(change) then
      change = vim.tbl_deep_extend("force", change, { textDocument = { uri = name } })
    end
    loaded[#loaded + 1] = name and change
  end
  return loaded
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
    local encoding, run = { ... }, {}
    local function apply(part)
      return plain(vim.tbl_extend("force", edit, part), unpack(encoding))
    end
    if not edit.documentChanges then
      return apply({ changes = with_files_loaded(edit.changes or {}) })
    end
    -- Changes apply in order, since an edit may be to a file that has just been created.
    for _, change in ipairs(edit.documentChanges) do
      if change.kind and url.parse(change.uri or change.oldUri or "") then
        apply({ documentChanges = with_documents_loaded(run) })
        change_file(change)
        run = {}
      else
        table.insert(run, change)
      end
    end
    apply({ documentChanges = with_documents_loaded(run) })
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
