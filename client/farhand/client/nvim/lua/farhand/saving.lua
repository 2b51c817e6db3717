-- Saving. A buffer stays modified until its bytes are known to be on the host, which is also what
-- keeps :wq from quitting.
local conflict = require("farhand.conflict")
local content = require("farhand.content")
local documents = require("farhand.documents")
local lsp = require("farhand.lsp")
local names = require("farhand.names")
local reading = require("farhand.reading")
local rpc = require("farhand.rpc")
local ui = require("farhand.ui")
local unsaved = require("farhand.unsaved")
local url = require("farhand.url")
local api = vim.api

local M = {}

local WAIT_MS = 5000
local PIECE_BYTES, PIECES_IN_FLIGHT = 1024 * 1024, 4
local UNKNOWN_OUTCOME = { outcome_unknown = true, no_daemon = true }
local as_root = false

local function upload(params, bytes, done)
  local connection, sent = rpc.foreground, PIECE_BYTES
  params.content, params.input = bytes:sub(1, sent), #bytes > sent
  local id = connection:call("write", params, done)
  local function feed()
    if sent < #bytes and connection:is_running(id) then
      local piece = bytes:sub(sent + 1, sent + PIECE_BYTES)
      sent = sent + #piece
      connection:call("input", { id = id, data = piece, eof = sent == #bytes }, feed)
    end
  end
  for _ = 1, PIECES_IN_FLIGHT do
    feed()
  end
end

--- `save` is `{ bytes, version, sudo, overwrite }`. Calls `done(problem, result)`.
local function send(document, save, done)
  local params = documents.params(document, { if_version = save.version, sudo = save.sudo })
  upload(params, save.bytes, function(problem, result)
    if problem and UNKNOWN_OUTCOME[problem.code] then
      document.unconfirmed[save.bytes] = true
    end
    if not problem or problem.code ~= "stale" or save.retried then
      return done(problem, result)
    end
    local function retry(version)
      send(document, vim.tbl_extend("force", save, { version = version, retried = true }), done)
    end
    if save.overwrite then
      return retry(problem.version)
    elseif not next(document.unconfirmed) then
      return done(problem)
    end
    -- It is no conflict if what is there is an earlier save whose acknowledgement was lost.
    documents.fetch(rpc.foreground, document, function(_, bytes, version)
      if document.unconfirmed[bytes] then
        return retry(version)
      end
      done(problem)
    end)
  end)
end

local function explain(document, problem)
  if problem.code == "stale" and document.buf then
    return "not saved: " .. conflict.record(document, problem.version)
  elseif problem.code == "stale" then
    return ("not saved: %s exists (add ! to overwrite)"):format(document.name)
  elseif UNKNOWN_OUTCOME[problem.code] then
    return ("not known to be saved: %s; :w tries again"):format(problem.message)
  end
  local hint = problem.code == "permission_denied" and "; try :FarhandSudoWrite" or ""
  return "not saved: " .. problem.message .. hint
end

--- Send, and wait for a while. Returns what went wrong, or nil and whether it has ended.
--- `on_saved(late)` is called on success; `late` says that the :write has returned by then.
local function send_and_wait(document, save, on_saved)
  local ended, late, message = false, false, nil
  document.busy = true
  send(document, save, function(problem, result)
    ended, message = true, problem and ui.sanitized(explain(document, problem))
    if result then
      document.replaced[document.version or "absent"], document.path = true, result.path
      document.version, document.conflicting, document.unconfirmed = result.version, nil, {}
      if not late then
        -- Or the messages of :wall would pile up, and ask for Enter. It saves a hidden buffer in a
        -- window of its own, whose ruler would be drawn over the message.
        vim.fn.win_execute(vim.fn.win_getid(1), "redraw", "")
      end
      local written = ('"%s" %dB written'):format(document.name, #save.bytes)
      local lack = ui.not_kept(result)
      ui.say(lack and written .. "; " .. lack or written, lack and "WarningMsg")
    end
    documents.release(document)
    if result then
      on_saved(late)
    elseif late then
      ui.fail(message)
    end
  end)
  late = not ui.wait(function()
    return ended
  end, WAIT_MS)
  return message, not late
end

local function write_elsewhere(name, first, last)
  local target = documents.from_url(name)
  if not target then
    return "a name must be farhand://HOST/PATH"
  end
  local save = { version = "absent", overwrite = vim.v.cmdbang == 1 }
  local ok, bytes = pcall(content.encode, api.nvim_get_current_buf(), vim.v.cmdarg, first, last)
  if not ok then
    return "not saved: " .. bytes
  end
  save.bytes = bytes
  local message, ended = send_and_wait(target, save, function() end)
  return message or not ended and ("still saving %s; do not quit yet"):format(name) or nil
end

-- Changes whenever the bytes to be written would.
local function stamp(buf)
  local options = vim.bo[buf]
  local format = { options.fileencoding, options.fileformat, options.bomb, options.endofline }
  return { api.nvim_buf_get_changedtick(buf), format }
end

local function mark_saved(document, saved_stamp, late)
  if not documents.is_open(document) then
    return
  end
  local buf = document.buf
  local changed = not vim.deep_equal(stamp(buf), saved_stamp)
  if late then
    documents.mark_unmodified(document)
  end
  vim.bo[buf].modified = changed
  unsaved.update(document)
  documents.run_autocommands(document, "BufWritePost")
end

local function take_real_name(document)
  names.resolver(document)(function()
    if documents.is_open(document) and url.format(document.host, document.path) ~= document.name then
      lsp.across_rename(document.buf, function()
        names.adopt(document)
      end)
      unsaved.update(document)
    end
  end)
end

local function why_unsavable(document)
  local free = ui.wait(function()
    return not document.busy
  end, WAIT_MS)
  if not free then
    return ("not saved: still waiting for %s"):format(document.host)
  elseif document.entries then
    return "a listing cannot be saved"
  elseif not document.version then
    return "not saved: the file has not been read; :edit tries again"
  end
end

local function write_document(document, force, arguments)
  local buf, was_modified = document.buf, vim.bo[document.buf].modified
  local message = why_unsavable(document)
  if message then
    return message
  end
  documents.run_autocommands(document, "BufWritePre")
  local ok, bytes = pcall(content.encode, buf, arguments)
  if not ok then
    return "not saved: " .. bytes
  end
  local saved_stamp = stamp(buf)
  local save = {
    bytes = bytes,
    version = force and document.conflicting or document.version,
    overwrite = force and document.renamed,
    sudo = as_root or document.sudo,
  }
  vim.bo[buf].modified = true
  local ended
  message, ended = send_and_wait(document, save, function(late)
    mark_saved(document, saved_stamp, late)
    if document.renamed then
      document.renamed = nil
      take_real_name(document)
    end
  end)
  if not ended then
    ui.say(("Still saving to %s; the buffer stays modified until it is done"):format(document.host))
  elseif message and not was_modified and not next(document.unconfirmed) then
    vim.bo[buf].modified = not vim.deep_equal(stamp(buf), saved_stamp)
  end
  return message
end

--- BufWriteCmd. Returns what went wrong, if anything.
function M.write()
  local buf, name = api.nvim_get_current_buf(), vim.fn.expand("<amatch>")
  local document = documents.get(buf)
  if document and document.marking then
    vim.bo[buf].modified = false -- see documents.mark_unmodified
    return nil
  elseif name ~= api.nvim_buf_get_name(buf) or not documents.from_url(name) then
    return write_elsewhere(name)
  elseif not document then -- it was given this name by :saveas or :file
    document = documents.attach(buf, reading.refresh)
    document.version, document.renamed, vim.bo[buf].modified = "absent", true, true
    unsaved.follow(document)
    lsp.adopt(buf)
  end
  return write_document(document, vim.v.cmdbang == 1, vim.v.cmdarg)
end

--- FileWriteCmd.
function M.write_range()
  return write_elsewhere(vim.fn.expand("<amatch>"), vim.fn.line("'["), vim.fn.line("']"))
end

function M.write_as_root(bang)
  if not documents.from_url(api.nvim_buf_get_name(0)) then
    return ui.fail("this is not a farhand:// buffer")
  end
  as_root = true
  local ok, problem = pcall(api.nvim_command, "write" .. bang)
  as_root = false
  return ok or ui.fail(problem:match("farhand: (.*)") or problem)
end

return M
