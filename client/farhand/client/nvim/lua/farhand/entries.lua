-- Creating, renaming and deleting on a host. Each takes a `place`, which has `host` and `sudo`, and
-- returns what went wrong, if anything. A listing learns of the change from its watch.
local documents = require("farhand.documents")
local names = require("farhand.names")
local rpc = require("farhand.rpc")
local ui = require("farhand.ui")
local unsaved = require("farhand.unsaved")
local url = require("farhand.url")

local M = {}

local WAIT_MS = 30000

local function bare(path)
  return (path:gsub("(.)/+$", "%1"))
end

local function change(place, method, path, params)
  params = documents.params(place, vim.tbl_extend("error", params, { path = bare(path) }))
  local problem, result = rpc.foreground:await(function(done)
    return rpc.foreground:call(method, params, done)
  end, WAIT_MS)
  if problem and problem.code == "gave_up" then
    problem.message = ("gave up waiting for %s; the change may have been made"):format(place.host)
  elseif ui.not_kept(result) then
    ui.say(ui.not_kept(result), "WarningMsg")
  end
  return problem, result
end

-- The open documents at `path` or beneath it, each with the rest of its path.
local function documents_at(place, path)
  local found = {}
  for _, document in ipairs(documents.all()) do
    if document.host == place.host and url.relative(path, document.path .. "/") then
      found[document] = document.path:sub(#bare(path) + 1)
    end
  end
  return found
end

function M.create(place, path, overwrite)
  if vim.endswith(path, "/") then
    return (change(place, "mkdir", path, {}))
  end
  local problem = change(place, "write", path, { content = "", if_version = "absent" })
  if problem and problem.code == "stale" then
    local exists = { code = "exists", message = url.format(place.host, path) .. " exists" }
    if not overwrite then
      return exists
    end
    return (change(place, "write", path, { content = "", if_version = problem.version }))
  end
  return problem
end

--- Buffers move with their files, unsaved changes included.
function M.rename(place, path, to, overwrite)
  local moving = documents_at(place, path)
  for document in pairs(documents_at(place, to)) do
    if vim.bo[document.buf].modified and not moving[document] then
      return { message = document.name .. " has unsaved changes" }
    end
  end
  for document in pairs(moving) do
    document.was_busy, document.busy = document.busy, true -- or its watch would report a removal
  end
  local problem, result = change(place, "rename", path, { to = bare(to), overwrite = overwrite })
  for document, rest in pairs(moving) do
    if result and documents.is_open(document) then
      document.path, document.project = result.path .. rest, nil
      local other = names.buffer_named(url.format(document.host, document.path))
      if other and other ~= document.buf then
        vim.api.nvim_buf_delete(other, { force = true })
      end
      require("farhand.lsp").across_rename(document.buf, function()
        names.adopt(document)
      end)
      unsaved.update(document)
      documents.replace_watch(document)
    end
    if not document.was_busy then
      documents.release(document)
    end
  end
  return problem
end

function M.delete(place, path, recursive)
  return (change(place, "remove", path, { recursive = recursive }))
end

local function report(problem)
  return problem and ui.fail(problem.message)
end

local function ask_for_path(listing, prompt, default, action)
  vim.ui.input({ prompt = prompt, default = default }, function(name)
    vim.cmd("redraw")
    if name and name ~= "" and name ~= default then
      action(url.resolve(listing.path, name))
    end
  end)
end

function M.ask_to_create(listing)
  ask_for_path(listing, "New file: ", nil, function(path)
    local problem = M.create(listing, path)
    return report(problem) or not problem and names.visit(listing, path)
  end)
end

function M.ask_to_create_directory(listing)
  ask_for_path(listing, "New directory: ", nil, function(path)
    report(M.create(listing, url.join(path, "")))
  end)
end

function M.ask_to_rename(listing, path)
  local name = path and bare(path):match("[^/]*$")
  return path and ask_for_path(listing, "Rename to: ", name, function(to)
    local into_directory = vim.endswith(to, "/") and not vim.endswith(path, "/")
    report(M.rename(listing, path, into_directory and to .. name or to))
  end)
end

function M.ask_to_delete(listing, path)
  if not path then
    return
  end
  local is_directory = vim.endswith(path, "/")
  local name = ui.sanitized(url.format(listing.host, path))
  local prompt = ("Delete %s%s? [y/N] "):format(name, is_directory and " and all in it" or "")
  vim.ui.input({ prompt = prompt }, function(answer)
    vim.cmd("redraw")
    if answer and answer:lower():match("^ye?s?$") then
      report(M.delete(listing, path, is_directory))
    end
  end)
end

return M
