-- Finding the root of a project on its host.
--
-- Markers are as for vim.fs.root(): each is a name, a list of names that count alike, or a
-- function of a name and a directory. An earlier marker outranks a nearer one.
local documents = require("farhand.documents")
local rpc = require("farhand.rpc")
local ui = require("farhand.ui")
local url = require("farhand.url")
local uv = vim.uv or vim.loop

local M = {}

local WAIT_MS, FRESH_MS = 5000, 5000
local answers = {}

local function as_list(value)
  return type(value) == "table" and value or { value }
end

local function names_of(markers)
  local names = {}
  for _, marker in ipairs(markers) do
    vim.list_extend(names, type(marker) == "function" and { "*" } or as_list(marker))
  end
  return names
end

local function matches(marker, row)
  if type(marker) == "function" then
    return marker(row.name, row.directory)
  end
  for _, name in ipairs(as_list(marker)) do
    local is_glob = name:find("[*?[]")
    if name == row.name or is_glob and vim.fn.match(row.name, vim.fn.glob2regpat(name)) >= 0 then
      return true
    end
  end
end

local function root_among(rows, markers)
  for _, marker in ipairs(markers) do
    for _, row in ipairs(rows) do
      if matches(marker, row) then
        return row.directory
      end
    end
  end
end

-- Calls `done(rows)`. A host that cannot be asked has none, and the next call says why.
local function ask(host, directory, markers, done)
  local params = { host = host, path = directory, names = names_of(markers) }
  rpc.background:call("upward", params, function(_, result)
    done(result and result.found or {})
  end)
end

--- Calls `done(root)` with a path, or with nil.
function M.find(host, directory, markers, done)
  ask(host, directory, markers, function(rows)
    done(root_among(rows, markers))
  end)
end

-- A status line may ask at every redraw, so only the first to ask waits, and the rest get the
-- latest answer.
local function rows_now(name, markers)
  local place = url.parse(name)
  local key = table.concat({ name, unpack(names_of(markers)) }, "\0")
  local answer = answers[key] or { asked = -FRESH_MS }
  local is_first = not answers[key]
  if not vim.in_fast_event() and uv.now() - answer.asked >= FRESH_MS then
    answers[key], answer.asked = answer, math.huge
    ask(place.host, place.path, markers, function(rows)
      answer.rows, answer.asked = rows, uv.now()
    end)
    ui.wait(function()
      return answer.rows ~= nil or not is_first
    end, WAIT_MS)
  end
  return answer.rows or {}, place.host
end

--- The URL of the root above the URL `name`, or nil.
function M.now(name, markers)
  local rows, host = rows_now(name, markers)
  local root = root_among(rows, markers)
  return root and url.format(host, root)
end

--- Calls `done(directory, problem)` with a listing's own, a file's repository, or else the file's.
function M.project(connection, document, done)
  local directory = documents.directory(document)
  if document.entries or document.project then
    return done(document.project or directory)
  end
  local params = documents.params(document, { path = directory, names = { ".git" } })
  connection:call("upward", params, function(problem, result)
    document.project = result and (result.found[1] or { directory = directory }).directory
    done(document.project, problem)
  end)
end

--- Calls `action(document, directory)` for the current buffer, which may be a command's output.
function M.in_project(action)
  local origin = vim.b.farhand_directory and documents.from_url(vim.b.farhand_directory)
  local document = documents.get(vim.api.nvim_get_current_buf())
  if origin then
    return action(origin, origin.path)
  elseif not document then
    return ui.fail("this is not a farhand:// buffer")
  end
  M.project(rpc.foreground, document, function(directory, problem)
    if problem then
      return ui.fail(problem.message)
    end
    action(document, directory)
  end)
end

local function is_url(name)
  return type(name) == "string" and url.parse(name) ~= nil
end

local function find_upward(marker, options)
  local rows, host = rows_now(options.path, { marker })
  local found = {}
  for _, row in ipairs(rows) do
    if url.format(host, row.directory) == options.stop or #found == (options.limit or 1) then
      break
    elseif (options.type or row.type) == row.type and matches(marker, row) then
      table.insert(found, url.format(host, url.join(row.directory, row.name)))
    end
  end
  return found
end

--- Have the functions that configurations find a root with look on the host, given a URL. They
--- would take it for a relative path, and find the root of this machine's current directory.
function M.teach_neovim()
  local fs = vim.fs or {}
  local root, find = fs.root, fs.find
  fs.root = root and function(source, markers)
    local name = type(source) == "number" and vim.api.nvim_buf_get_name(source) or source
    if is_url(name) then
      return M.now(name, as_list(markers))
    end
    return root(source, markers)
  end
  fs.find = find and function(marker, options)
    if options and options.upward and is_url(options.path) then
      return find_upward(marker, options)
    end
    return find(marker, options)
  end
end

local function system_on_host(system, place)
  return function(cmd, options, on_exit)
    if type(options) == "function" then
      options, on_exit = nil, options
    end
    local function path_of(word)
      local named = url.parse(word)
      return named and named.host == place.host and named.path or word
    end
    local words = vim.tbl_map(function(word)
      return "'" .. path_of(word):gsub("'", [['\'']]) .. "'"
    end, cmd)
    local cwd = options and is_url(options.cwd) and path_of(options.cwd) or url.parent(place.path)
    local command = rpc.command("bash", "-H", place.host, "-C", cwd, "--", table.concat(words, " "))
    -- Detached, it cannot ask on the editor's terminal. With no `on_exit`, the editor waits for it.
    local spawning = { text = true, detach = true, timeout = not on_exit and WAIT_MS or nil }
    return system(command, spawning, on_exit and vim.schedule_wrap(on_exit))
  end
end

--- A `root_dir` function like `find`, whose vim.system() runs on the buffer's host. Those of
--- nvim-lspconfig ask cargo and go, which this machine may lack, and which cannot see the project.
function M.asking_the_host(find)
  return function(buf, ...)
    local place, system = url.parse(vim.api.nvim_buf_get_name(buf)), vim.system
    if not place then
      return find(buf, ...)
    end
    vim.system = system_on_host(system, place)
    local ok, problem = pcall(find, buf, ...)
    vim.system = system
    return ok or error(problem, 0)
  end
end

local taught

--- The same for lspconfig's root_pattern(), which reveals its patterns only by calling glob().
function M.teach_lspconfig()
  local util = package.loaded["lspconfig.util"]
  if type(util) ~= "table" or util == taught or not util.search_ancestors then
    return
  end
  local search = util.search_ancestors
  taught, util.search_ancestors = util, function(start, is_root)
    if not is_url(start) then
      return search(start, is_root)
    end
    local glob, patterns = vim.fn.glob, {}
    vim.fn.glob = function(pattern)
      table.insert(patterns, (pattern:gsub("^/+", "")))
      return {}
    end
    pcall(is_root, "/")
    vim.fn.glob = glob
    return M.now(start, { #patterns > 0 and patterns or ".git" })
  end
end

return M
