-- :FarhandFind
local documents = require("farhand.documents")
local names = require("farhand.names")
local roots = require("farhand.roots")
local searching = require("farhand.searching")
local ui = require("farhand.ui")
local url = require("farhand.url")

local M = {}

local MAX_PATHS = 100000

local function choose(params, result)
  local files = vim.tbl_filter(function(path)
    return not vim.endswith(path, "/")
  end, result.rows)
  local summary = ("%d %s in %s%s"):format(
    #files,
    #files == 1 and "file" or "files",
    url.format(params.host, result.path),
    searching.gaps(result)
  )
  if #files == 0 then
    return ui.say(summary)
  end
  local options = { prompt = ui.sanitized(summary), format_item = ui.sanitized, kind = "farhand" }
  vim.ui.select(files, options, function(path)
    vim.cmd("redraw") -- or the list would stay, and the file's message would ask for Enter
    return path and names.visit(params, url.join(result.base, path))
  end)
end

function M.run(line)
  local text, place = searching.split_place(line)
  text = searching.unquoted(text)
  local is_glob = text:find("[*?[{]")
  local pattern = is_glob and text or text == "" and "*" or "**/*" .. text .. "*"
  local function search(params)
    params.pattern, params.limit = pattern, MAX_PATHS
    searching.run("find", params, "paths", choose)
  end
  if place then
    return search(place)
  end
  roots.in_project(function(document, directory)
    search(documents.params(document, { path = directory }))
  end)
end

return M
