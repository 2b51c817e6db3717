-- :FarhandGrep
local documents = require("farhand.documents")
local searching = require("farhand.searching")
local ui = require("farhand.ui")
local url = require("farhand.url")

local M = {}

local MAX_MATCHES, MAX_LINE_CHARACTERS = 10000, 300
local FLAGS = { ["-i"] = "ignore_case", ["-F"] = "literal" }

local function default_place()
  local document = documents.get(vim.api.nvim_get_current_buf())
  return document and documents.params(document, { path = documents.directory(document) })
end

--- `[-i] [-F] [-g GLOB] [--] PATTERN [URL]` as the parameters of `grep`, or nil with no place.
local function parse(line)
  local rest, place = searching.split_place(line)
  local params = place or default_place()
  while params do
    local word, after = rest:match("^(%S+)%s+(.+)$")
    if FLAGS[word] then
      params[FLAGS[word]], rest = true, after
    elseif word == "-g" and after:find("%s%S") then
      params.glob, rest = after:match("^(%S+)%s+(.+)$")
      params.glob = searching.unquoted(params.glob)
    else
      params.pattern, params.limit = searching.unquoted(word == "--" and after or rest), MAX_MATCHES
      return params
    end
  end
end

local function show(params, result)
  local items = vim.tbl_map(function(match)
    local text = ui.sanitized((match.text:sub(1, 4 * MAX_LINE_CHARACTERS):gsub("\t", " ")))
    return {
      bufnr = vim.fn.bufadd(url.format(params.host, url.join(result.base, match.path))),
      module = ui.sanitized(match.path),
      lnum = match.line,
      text = vim.fn.strcharpart(text, 0, MAX_LINE_CHARACTERS),
    }
  end, result.rows)
  local title = ("grep %s %s"):format(params.pattern, url.format(params.host, result.path))
  vim.fn.setqflist({}, " ", { title = title, items = items })
  vim.cmd("botright cwindow")
  ui.say(("%d %s%s"):format(#items, #items == 1 and "match" or "matches", searching.gaps(result)))
end

function M.run(line)
  local params = parse(line)
  if not params then
    return ui.fail("say where to search: :FarhandGrep PATTERN farhand://HOST/PATH")
  end
  searching.run("grep", params, "matches", show)
end

return M
