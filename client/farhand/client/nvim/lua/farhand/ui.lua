-- Messages, questions, and waiting without freezing.
local uv = vim.uv or vim.loop

local M = {}

local GRACE_MS = 1000
local ALWAYS_SO = {
  ["the settings turn history off"] = true,
  ["history needs Python on the host"] = true,
}
local answered_at = 0

local function now()
  return uv.hrtime() / 1e6
end

--- Text from a host, on one line and with no control characters.
function M.sanitized(text)
  return (text:gsub("%c", function(character)
    return ("^%c"):format(bit.bxor(character:byte(), 64))
  end))
end

local function echo(text, highlight)
  vim.api.nvim_echo({ { M.sanitized(text), highlight } }, true, {})
end

--- The text is cut to fit, since a longer message would ask for Enter while the user types.
function M.say(text, highlight)
  text = M.sanitized(text)
  local excess = vim.fn.strchars(text) - math.max(vim.v.echospace, 20)
  echo(excess > 0 and "<" .. vim.fn.strcharpart(text, excess + 1) or text, highlight or "None")
end

--- What to tell the user if the history lacks this change, but not every change.
function M.not_kept(result)
  local reason = result and result.not_kept
  if reason and not ALWAYS_SO[reason] then
    return "`farhand undo` cannot take this back: " .. reason
  end
end

function M.fail(text)
  echo("farhand: " .. text, "ErrorMsg")
end

--- The answer to a `prompt` notification, or nil to decline.
function M.ask(question)
  -- Each line names the host, so that a host cannot pose as another.
  local lines = vim.tbl_map(function(line)
    return ("[%s] %s"):format(question.host, M.sanitized(line))
  end, vim.split(question.text, "\r?\n"))
  local text = table.concat(lines, "\n")
  if not question.prompt then
    return echo(text, "WarningMsg")
  end
  vim.fn.inputsave()
  local ask = question.secret and vim.fn.inputsecret or vim.fn.input
  local asked, answer = pcall(ask, { prompt = text, cancelreturn = "\n" })
  vim.fn.inputrestore()
  vim.cmd("redraw")
  answered_at = now()
  return asked and answer ~= "\n" and answer or nil
end

--- Call `action` under a command modifier, such as `lockmarks`.
function M.under(modifier, action)
  M.modified_action = action
  vim.cmd(modifier .. " lua require('farhand.ui').modified_action()")
end

--- Wait for `is_done()`: for a second, and then until a key is pressed or `limit_ms` is up.
--- Time spent on a question does not count, and CTRL-C ends the wait at once.
function M.wait(is_done, limit_ms)
  local started = now()
  while true do
    local done, why = vim.wait(20, is_done, 1)
    local waited = now() - math.max(started, answered_at)
    done = done or is_done() -- the time may have run out in the very callback that finished the work
    if done or why == -2 or waited > (limit_ms or GRACE_MS) then
      return done
    end
    if waited > GRACE_MS and select(2, pcall(vim.fn.getchar, 1)) ~= 0 then
      return false
    end
  end
end

return M
