-- Unsaved changes, kept on this machine until they are saved or dropped.
--
-- This stands in for the swap file, which cannot say what version of the host's file the changes
-- were made to. Without that, saving them would overwrite whatever was written since the crash.
-- A file here is named HASH-OF-URL.PID, and holds one msgpack map.
local conflict = require("farhand.conflict")
local content = require("farhand.content")
local documents = require("farhand.documents")
local names = require("farhand.names")
local ui = require("farhand.ui")
local api, uv = vim.api, vim.uv or vim.loop

local M = {}

local DELAY_MS, WAIT_MS = 300, 30000
local DELAY_PER_COST = 20 -- a large buffer is copied less often, so that typing stays smooth
local PRIVATE_DIRECTORY, PRIVATE_FILE = tonumber("700", 8), tonumber("600", 8)

local function directory()
  return vim.fn.stdpath(vim.fn.has("nvim-0.8") == 1 and "state" or "data") .. "/farhand-unsaved"
end

local function store(path, bytes)
  vim.fn.mkdir(directory(), "p", PRIVATE_DIRECTORY)
  local file = assert(uv.fs_open(path .. ".new", "w", PRIVATE_FILE))
  local written, problem = uv.fs_write(file, bytes, 0)
  local synced = written == #bytes and (not vim.o.fsync or uv.fs_fsync(file))
  uv.fs_close(file)
  if not synced then
    os.remove(path .. ".new")
    error(problem or "the disk did not take it all", 0)
  end
  assert(uv.fs_rename(path .. ".new", path))
end

local function forget(document)
  if document.kept_at then
    os.remove(document.kept_at)
    document.kept_at = nil
  end
end

--- Make the copy on disk agree with the buffer. Returns whether there now is one.
function M.update(document)
  local is_wanted = vim.go.swapfile and vim.o.updatecount > 0
  if not (is_wanted and documents.is_open(document) and vim.bo[document.buf].modified) then
    return forget(document)
  end
  local started = uv.hrtime()
  local path = ("%s/%s.%d"):format(directory(), vim.fn.sha256(document.name), uv.os_getpid())
  local kept = { name = document.name, version = document.version, text = content.of(document.buf) }
  local ok, problem = pcall(store, path, vim.mpack.encode(kept))
  document.keeping_ms = (uv.hrtime() - started) / 1e6
  if ok and path ~= document.kept_at then
    forget(document)
    document.kept_at = path
  elseif not ok and not document.keeping_failed then
    ui.fail(("unsaved changes would not survive a crash: %s"):format(problem))
  end
  document.keeping_failed = not ok
  return ok
end

--- Keep the document's unsaved changes from now on, until its buffer is unloaded.
function M.follow(document)
  if document.on_close then
    return
  end
  local is_due = false
  local function update_soon()
    if not is_due then
      is_due = true
      vim.defer_fn(function()
        is_due = false
        M.update(document)
      end, math.max(DELAY_MS, math.ceil(DELAY_PER_COST * (document.keeping_ms or 0))))
    end
    return not documents.is_open(document) -- which ends these calls
  end
  document.on_close = function()
    return vim.v.dying == 0 and forget(document)
  end
  api.nvim_buf_attach(document.buf, false, { on_lines = update_soon })
  if vim.bo[document.buf].modified then
    update_soon()
  end
end

-- The files of editors that are gone, newest first. A pid from before this boot means nothing.
local function abandoned(name)
  local start, found = name and vim.fn.sha256(name) or "", {}
  local booted, scan = os.time() - uv.uptime(), uv.fs_scandir(directory())
  for file in scan and uv.fs_scandir_next or function() end, scan do
    local pid = vim.startswith(file, start) and tonumber(file:match("^%x+%.(%d+)$"))
    local path = directory() .. "/" .. file
    local stat = pid and uv.fs_stat(path)
    if stat and (stat.mtime.sec < booted or uv.kill(pid, 0) ~= 0) then
      table.insert(found, { path = path, time = stat.mtime.sec })
    end
  end
  table.sort(found, function(one, other)
    return one.time > other.time
  end)
  return found
end

local function load(path)
  local ok, kept = pcall(function()
    local file = assert(io.open(path, "rb"))
    local bytes = file:read("*a")
    file:close()
    return vim.mpack.decode(bytes)
  end)
  return ok and type(kept) == "table" and kept.text and kept or nil
end

--- Say so if a crash has left changes to this file. Returns whether it has.
function M.offer(document)
  for _, file in ipairs(abandoned(document.name)) do
    local kept = load(file.path)
    if kept and document.version and vim.deep_equal(kept.text, content.of(document.buf)) then
      os.remove(file.path) -- the save landed
    else
      local when = os.date("%Y-%m-%d %H:%M", file.time)
      ui.say(("Changes of %s were never saved; see :FarhandRecover"):format(when), "WarningMsg")
      return true
    end
  end
end

local function restore(document, file)
  local kept = load(file.path)
  if not kept then
    return ui.fail(("%s cannot be read; :FarhandRecover! removes it"):format(file.path))
  end
  local current = document.version
  content.show(document.buf, kept.text, true)
  vim.bo[document.buf].modifiable, vim.bo[document.buf].modified = true, true
  document.version = kept.version
  M.follow(document)
  if M.update(document) then
    os.remove(file.path)
  end
  vim.cmd("redraw") -- or earlier messages would stay, and the next would ask for Enter
  if current and current ~= kept.version then
    return ui.say("Recovered, but " .. conflict.record(document, current), "WarningMsg")
  end
  ui.say("Recovered; :w saves it")
end

local function restore_once_read(document, file)
  local is_free = ui.wait(function()
    return not document.busy
  end, WAIT_MS)
  if not is_free then
    return ui.fail(("still waiting for %s; try again"):format(document.host))
  end
  if document.original then -- the file has another buffer, which is the one now shown
    return restore_once_read(documents.get(document.original), file)
  end
  restore(document, file)
end

-- The chosen file is handed on, since its buffer may take another name than the one that was kept.
local function choose_among_all()
  local choices = vim.tbl_filter(function(file)
    file.name = (load(file.path) or {}).name
    return file.name ~= nil
  end, abandoned())
  if #choices == 0 then
    return ui.say("There is nothing to recover")
  end
  local function label(file)
    return ui.sanitized(file.name)
  end
  vim.ui.select(choices, { prompt = "Unsaved changes:", format_item = label }, function(file)
    local place = file and documents.from_url(file.name)
    if place then
      names.visit(place, place.path)
      restore_once_read(documents.get(api.nvim_get_current_buf()), file)
    end
  end)
end

--- :FarhandRecover
function M.recover(bang)
  local document = documents.get(api.nvim_get_current_buf())
  local file = document and abandoned(document.name)[1]
  if not file and bang == "" then
    return choose_among_all()
  elseif not file then
    return ui.fail("no crash has left changes to this buffer")
  elseif bang == "!" then
    os.remove(file.path)
    return M.offer(document) or ui.say("Dropped the unsaved changes")
  end
  restore_once_read(document, file)
end

return M
