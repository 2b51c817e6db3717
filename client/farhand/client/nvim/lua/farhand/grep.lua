-- :FarhandGrep
local documents = require("farhand.documents")
local rpc = require("farhand.rpc")
local ui = require("farhand.ui")
local url = require("farhand.url")

local M = {}

local MAX_MATCHES, MAX_LINE_CHARACTERS = 10000, 300
local FLAGS = { ["-i"] = "ignore_case", ["-F"] = "literal" }
local running

local function default_place()
  local document = documents.get(vim.api.nvim_get_current_buf())
  if document then
    local path = document.entries and document.path or url.parent(document.path)
    return documents.params(document, { path = path })
  end
end

--- `[-i] [-F] [-g GLOB] [--] PATTERN [URL]` as the parameters of `grep`, or nil with no place.
local function parse(line)
  local rest, name = line:match("^(.-)%s+(farhand://.*)$")
  local params = name and url.parse((name:gsub("\\(.)", "%1"))) or not name and default_place()
  rest = rest or line
  while params do
    local word, after = rest:match("^(%S+)%s+(.+)$")
    if FLAGS[word] then
      params[FLAGS[word]], rest = true, after
    elseif word == "-g" and after:find("%s%S") then
      params.glob, rest = after:match("^(%S+)%s+(.+)$")
    else
      params.pattern, params.limit = word == "--" and after or rest, MAX_MATCHES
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
  local skipped = result.skipped_count or 0
  local left_out = vim.tbl_map(function(group)
    return ("; left out %d (%s)"):format(group.count, group.reason)
  end, result.left_out or {})
  ui.say(
    ("%d %s"):format(#items, #items == 1 and "match" or "matches")
      .. (result.truncated and ", and more that are not shown" or "")
      .. (skipped > 0 and ("; %d places could not be searched"):format(skipped) or "")
      .. table.concat(left_out)
      .. (result.hidden > 0 and "; the policy left something out" or "")
  )
end

function M.run(line)
  local params = parse(line)
  if not params then
    return ui.fail("say where to search: :FarhandGrep PATTERN farhand://HOST/PATH")
  end
  rpc.foreground:cancel(running)
  local id
  id = rpc.foreground:gather("grep", params, "matches", function(problem, result)
    if running == id then
      running = nil
      return problem and ui.fail(problem.message) or result and show(params, result)
    end
  end)
  running = id
  local finished = ui.wait(function()
    return running ~= id
  end)
  if not finished then
    ui.say(("Searching on %s..."):format(params.host))
  end
end

return M
