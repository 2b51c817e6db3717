-- :FarhandMake and :FarhandRun, which stand for :make and :! and do not block.
local errors = require("farhand.errors")
local roots = require("farhand.roots")
local rpc = require("farhand.rpc")
local ui = require("farhand.ui")
local url = require("farhand.url")
local api = vim.api

local M = {}

local MAX_OUTPUT_BYTES = 32 * 1024 * 1024
local TOO_MUCH_OUTPUT = { message = "the command was stopped after 32 MiB of output" }
local OUTPUT_LINES, LONG_LINE_BYTES = 10, 100000
local FILE_NAME = [[\\%\|%<\|%\%(:[phtreS]\)*]]
local output_buf -- of the latest command

--- `command` with `%` and its modifiers expanded to the file's name on the host, quoted if need be.
function M.expanded(command, document, directory)
  local parts, position = {}, 0
  while true do
    local found, start, stop = unpack(vim.fn.matchstrpos(command, FILE_NAME, position))
    table.insert(parts, command:sub(position + 1, start >= 0 and start or nil))
    if start < 0 then
      return table.concat(parts)
    end
    local name = not found:find(":p") and url.relative(directory, document.path) or document.path
    local modifiers = found:sub(2):gsub("<", ":r"):gsub(":[pS]", "")
    name = vim.fn.fnamemodify(name == "" and "." or name, modifiers):gsub("^%-", "./-")
    name = name:find("[^%w_./+-]") and "'" .. name:gsub("'", [['\'']]) .. "'" or name
    table.insert(parts, found == "\\%" and "%" or name)
    position = stop
  end
end

--- Have commands that are given in the current buffer run where its own command did.
function M.mark_buffer(place, format)
  vim.b.farhand_directory, vim.b.farhand_errorformat = url.format(place.host, place.path), format
end

-- As a terminal would leave the line, but with no colours.
local function plain(line)
  if not line:find("%c") then
    return line
  end
  line = line:gsub("\27%[[0-9;?]*%a", ""):gsub("\r$", ""):gsub("^.*\r", "")
  return (line:gsub("[^\t]+", ui.sanitized))
end

local function open_output(place, format, command)
  local window = api.nvim_get_current_win()
  local earlier = output_buf and vim.fn.win_findbuf(output_buf)[1]
  if earlier and not vim.b[output_buf].farhand_running then
    api.nvim_set_current_win(earlier)
  else
    vim.cmd(("botright %dsplit"):format(OUTPUT_LINES))
  end
  output_buf = api.nvim_create_buf(false, true)
  api.nvim_win_set_buf(0, output_buf)
  vim.bo.bufhidden, vim.bo.undolevels, vim.bo.modifiable = "wipe", -1, false
  pcall(api.nvim_buf_set_name, 0, ("output://%s/%s"):format(place.host, ui.sanitized(command)))
  M.mark_buffer(place, format)
  api.nvim_set_current_win(window)
  return output_buf
end

-- The last line is the one that has not ended yet. A cursor that is on it stays at the end.
local function append(buf, lines)
  local count = api.nvim_buf_line_count(buf)
  vim.bo[buf].modifiable = true
  api.nvim_buf_set_lines(buf, -2, -1, true, lines)
  vim.bo[buf].modifiable = false
  for _, window in ipairs(vim.fn.win_findbuf(buf)) do
    if api.nvim_win_get_cursor(window)[1] == count then
      api.nvim_win_set_cursor(window, { count + #lines - 1, 0 })
    end
  end
end

-- Calls `done(problem, result)`, and `take(part)` for as much output as an editor should hold.
local function start(place, params, take, done)
  local size, id = 0, nil
  local usual = { host = place.host, cwd = place.path, stream = true, capture = false }
  id = rpc.foreground:call("bash", vim.tbl_extend("error", usual, params), function(problem, result)
    done(size > MAX_OUTPUT_BYTES and TOO_MUCH_OUTPUT or problem, result)
  end, function(part)
    size = size + #(part.stdout or part.stderr or "")
    if size > MAX_OUTPUT_BYTES then
      return rpc.foreground:cancel(id)
    end
    take(part)
  end)
  return id
end

-- Show the command's output as it comes. Calls `done(status, lines, buf)` if it runs to its end.
local function run_in_window(place, format, command, done)
  local buf, unended = open_output(place, format, command), ""
  local function take(part)
    if api.nvim_buf_is_loaded(buf) then
      local lines = vim.split(unended .. (part.stdout or ""), "\n", { plain = true })
      if #lines[#lines] > LONG_LINE_BYTES then -- each further part would copy all of it again
        table.insert(lines, "")
      end
      unended = lines[#lines]
      append(buf, vim.tbl_map(plain, lines))
    end
  end
  local id = start(place, { command = command, merge = true }, take, function(problem, result)
    if not api.nvim_buf_is_loaded(buf) then
      return ui.say(("Stopped: %s"):format(command))
    end
    vim.b[buf].farhand_running = nil
    if problem then
      return ui.fail(problem.message)
    end
    done(result.exit_code, api.nvim_buf_get_lines(buf, 0, unended == "" and -2 or -1, true), buf)
  end)
  local function stop()
    rpc.foreground:cancel(id)
  end
  vim.b[buf].farhand_running = true
  vim.keymap.set("n", "<C-c>", stop, { buffer = buf, desc = "Stop the command" })
  api.nvim_create_autocmd("BufUnload", { buffer = buf, callback = stop })
end

local function report(command, status, count)
  local listed = count > 0 and (", %d in the quickfix list"):format(count) or ""
  local highlight = status ~= 0 and "WarningMsg" or nil
  ui.say(("%s: exit status %d%s"):format(command, status, listed), highlight)
end

local function save_if_asked_to()
  if vim.o.autowrite or vim.o.autowriteall then
    vim.cmd("wall")
  end
end

local function announce(event)
  if vim.fn.exists("#" .. event) == 1 then
    vim.cmd(("silent doautocmd <nomodeline> %s make"):format(event))
  end
end

function M.make(arguments, bang)
  local program, format = api.nvim_eval("&makeprg"), errors.format()
  local window, pieces = api.nvim_get_current_win(), vim.split(program, "$*", { plain = true })
  local line = #pieces > 1 and table.concat(pieces, arguments) or program .. " " .. arguments
  roots.in_project(function(document, directory)
    save_if_asked_to()
    announce("QuickFixCmdPre")
    local place = { host = document.host, path = directory }
    local command = vim.trim(M.expanded(line:gsub("\\|", "|"), document, directory))
    local tick = vim.b.changedtick
    run_in_window(place, format, command, function(status, lines, buf)
      local count = errors.list(lines, place, { format = format, title = command })
      -- Someone who has gone on working is not interrupted.
      local is_waiting = api.nvim_get_current_win() == window and vim.b.changedtick == tick
      if count > 0 and is_waiting and vim.fn.mode() == "n" then
        api.nvim_buf_delete(buf, {})
        vim.cmd("botright cwindow")
        api.nvim_set_current_win(window)
        if bang == "" then
          vim.cmd("silent! cc") -- it fails only where the buffer cannot be left
        end
      end
      announce("QuickFixCmdPost")
      report(command, status, count)
    end)
  end)
end

-- The lines are replaced only by a command that succeeds, and only if they are still the same.
local function filter(place, command, buf, first, last)
  local tick, output = api.nvim_buf_get_changedtick(buf), { stdout = {}, stderr = {} }
  local input = table.concat(api.nvim_buf_get_lines(buf, first - 1, last, true), "\n") .. "\n"
  local function take(part)
    table.insert(output[part.stdout and "stdout" or "stderr"], part.stdout or part.stderr)
  end
  local ended = false
  start(place, { command = command, stdin = input }, take, function(problem, result)
    ended = true
    if problem then
      return ui.fail(problem.message)
    elseif result.exit_code ~= 0 then
      local words = vim.trim(table.concat(output.stderr)):sub(-500)
      return ui.fail(("%s: exit status %d: %s"):format(command, result.exit_code, words))
    elseif not api.nvim_buf_is_loaded(buf) or api.nvim_buf_get_changedtick(buf) ~= tick then
      return ui.fail(("the text changed while %s ran, so its output was dropped"):format(command))
    end
    local text = table.concat(output.stdout)
    local lines = text == "" and {} or vim.split(text:gsub("\n$", ""), "\n", { plain = true })
    api.nvim_buf_set_lines(buf, first - 1, last, true, lines)
  end)
  ui.wait(function()
    return ended
  end)
end

function M.run(line, range, first, last)
  local buf, format = api.nvim_get_current_buf(), errors.format()
  roots.in_project(function(document, directory)
    local place = { host = document.host, path = directory }
    local command = M.expanded(line, document, directory)
    if range > 0 then
      return filter(place, command, buf, first, last)
    end
    save_if_asked_to()
    run_in_window(place, format, command, function(status, lines)
      local options = { format = format, title = command, only_if_any = true }
      report(command, status, status ~= 0 and errors.list(lines, place, options) or 0)
    end)
  end)
end

return M
