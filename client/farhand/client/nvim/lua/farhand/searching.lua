-- What :FarhandGrep and :FarhandFind share.
local rpc = require("farhand.rpc")
local ui = require("farhand.ui")
local url = require("farhand.url")

local M = {}

local running

--- The line without the URL that ends it, and that as `{ host, path }`, if there is one.
function M.split_place(line)
  local padded = " " .. line
  local rest, word = padded:match("^(.-)%s+(farhand://.*)$")
  if not word then
    rest, word = padded:match("^(.*)%s+(%%:[ph]%S*)$")
  end
  local name = word and url.from_argument(word)
  return vim.trim(name and rest or line), name and url.parse(name)
end

--- `text` without a pair of quotes round the whole of it, as a shell would pass it to grep.
function M.unquoted(text)
  local quote, inside = text:match("^(['\"])(.+)%1$")
  if not quote or inside:gsub("\\.", ""):find(quote) then
    return text
  end
  return quote == '"' and inside:gsub('\\"', '"') or inside
end

--- What the result of a search lacks, as the end of a sentence.
function M.gaps(result)
  local skipped = result.skipped_count or 0
  local left_out = vim.tbl_map(function(group)
    return ("; left out %d (%s)"):format(group.count, group.reason)
  end, result.left_out or {})
  return (result.truncated and ", and more that are not shown" or "")
    .. (skipped > 0 and ("; %d places could not be searched"):format(skipped) or "")
    .. table.concat(left_out)
    .. (result.hidden > 0 and "; the policy left something out" or "")
end

--- Calls `show(params, result)`, unless the search fails or a later one takes its place.
function M.run(method, params, field, show)
  rpc.foreground:cancel(running)
  local id
  id = rpc.foreground:gather(method, params, field, function(problem, result)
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
