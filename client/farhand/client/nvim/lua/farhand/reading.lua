-- Filling a buffer from its host: at first, and whenever the file changes there.
local conflict = require("farhand.conflict")
local content = require("farhand.content")
local documents = require("farhand.documents")
local listing = require("farhand.listing")
local rpc = require("farhand.rpc")
local ui = require("farhand.ui")
local api = vim.api

local M = {}

local INSERT_MS = 30000

-- `show` may run the user's autocommands, whose errors must not leave the document busy.
local function then_release(document, show)
  return function(...)
    local ok, problem = true, nil
    if documents.is_open(document) then
      ok, problem = pcall(show, document, ...)
    end
    documents.release(document)
    return ok or ui.fail(problem)
  end
end

local function explain(document, problem)
  local hint = problem.code == "permission_denied" and "; try :FarhandSudoEdit" or ""
  ui.fail(problem.message .. (document.sudo and "" or hint))
end

local function show_directory(document, problem, result)
  if problem then
    return explain(document, problem)
  end
  listing.show(document, result)
end

local function show_file(document, problem, bytes, version)
  if problem then
    return explain(document, problem)
  end
  if bytes then
    documents.run_autocommands(document, "BufReadPre")
  end
  local text = content.decode(bytes or "", document.arguments)
  content.show(document.buf, text)
  if document.late then
    documents.mark_unmodified(document)
  end
  document.version, vim.bo[document.buf].modifiable = version, true
  local size = bytes and ("%dL, %dB"):format(#text.lines, #bytes) or "[New]"
  ui.say(('"%s" %s%s'):format(document.name, text.binary and "[binary] " or "", size))
  documents.run_autocommands(document, bytes and "BufReadPost" or "BufNewFile")
end

local function list(connection, document, show)
  local params = documents.params(document)
  return connection:gather("ls", params, "entries", then_release(document, show))
end

--- BufReadCmd. The wait is for `:edit +42` and quickfix jumps; a slow host fills the buffer later.
function M.open()
  local buf = api.nvim_get_current_buf()
  local document = documents.attach(buf, M.refresh)
  vim.bo[buf].modifiable = false
  if not document then
    return ui.fail("a name must be farhand://HOST/PATH")
  end
  document.busy, document.arguments = true, vim.v.cmdarg
  if vim.endswith(document.path, "/") then
    document.opening = list(rpc.foreground, document, show_directory)
  else
    document.opening = documents.fetch(rpc.foreground, document, function(problem, ...)
      if problem and problem.code == "wrong_type" then
        document.opening = list(rpc.foreground, document, function(_, other, result)
          local is_neither = other and other.code == "wrong_type" -- neither a file nor a directory
          show_directory(document, is_neither and problem or other, result)
        end)
      else
        then_release(document, show_file)(problem, ...)
      end
    end)
  end
  local finished = ui.wait(function()
    return document.version or not document.busy
  end)
  if not finished then
    document.late = true
    ui.say(("Waiting for %s..."):format(document.host))
  end
end

local function reload(document, problem, bytes, version)
  if problem then
    return documents.restart_watch(document)
  elseif version == document.version then
    return
  elseif document.unconfirmed[bytes] then
    document.version, document.unconfirmed = version, {}
  elseif not bytes or vim.bo[document.buf].modified then
    if version ~= document.conflicting then
      ui.say(conflict.record(document, version), "WarningMsg")
    end
  else
    content.show(document.buf, content.decode(bytes, document.arguments), true)
    documents.mark_unmodified(document)
    document.version, document.conflicting = version, nil
    ui.say(('"%s" reloaded'):format(document.name))
    documents.run_autocommands(document, "FileChangedShellPost")
  end
end

--- The watch has reported a version other than the buffer's.
function M.refresh(document)
  document.busy = true
  if not document.entries then
    return documents.fetch(rpc.background, document, then_release(document, reload))
  end
  list(rpc.background, document, function(_, _, result)
    if not result then
      return documents.restart_watch(document)
    end
    listing.show(document, result)
  end)
end

--- FileReadCmd, as for `:read farhand://...`. Returns what went wrong, if anything.
function M.insert()
  local source, arguments = documents.from_url(vim.fn.expand("<amatch>")), vim.v.cmdarg
  if not source then
    return "a name must be farhand://HOST/PATH"
  end
  local line = vim.fn.line("'[")
  local problem, bytes = rpc.foreground:await(function(done)
    return documents.fetch(rpc.foreground, source, done)
  end, INSERT_MS)
  if problem and problem.code == "gave_up" then
    return ("gave up waiting for %s"):format(source.host)
  elseif not bytes then
    return ui.sanitized(problem and problem.message or source.name .. " does not exist")
  end
  api.nvim_buf_set_lines(0, line, line, true, content.decode(bytes, arguments).lines)
end

return M
