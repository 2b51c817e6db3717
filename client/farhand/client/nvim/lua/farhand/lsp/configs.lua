-- A language server's configuration, made over for a host. The result has `farhand`, which holds
-- the `host` and the `original`.
local roots = require("farhand.roots")
local rpc = require("farhand.rpc")
local ui = require("farhand.ui")
local url = require("farhand.url")
local api = vim.api

local M = {}

local NOT_FOUND_STATUS = 127
local SHOW_MESSAGE, RENAME, ERROR = "window/showMessage", "textDocument/rename", 1
local missing = {} -- the servers that a host lacks, each with the buffers that have asked for it

function M.host_of(config)
  return config.farhand and config.farhand.host
end

function M.original(config)
  return config.farhand and config.farhand.original or config
end

--- Whether the user has said where this server runs.
function M.is_left_alone(config)
  local cmd = type(config.cmd) == "table" and config.cmd or {}
  local is_by_hand = cmd[2] == "lsp" and cmd[1]:match("[^/]*$") == "farhand" and not config.farhand
  return is_by_hand or vim.tbl_contains(vim.g.farhand_local_servers or {}, config.name)
end

local function command_on_host(cmd, env, host, directory)
  local command = rpc.command("lsp", host .. ":" .. directory)
  for name, value in pairs(env or {}) do
    vim.list_extend(command, { "-e", type(name) == "number" and value or name .. "=" .. value })
  end
  table.insert(command, "--")
  return vim.list_extend(command, cmd)
end

-- A function is followed to the host if it starts its server in the usual way. One that connects
-- to a port, or serves from within Neovim, would answer from this machine's files.
local function function_on_host(config, host, directory)
  return function(dispatchers, ...)
    local start, is_on_host = vim.lsp.rpc.start, false
    vim.lsp.rpc.start = function(cmd, handlers, spawning)
      is_on_host = true
      return start(command_on_host(cmd, spawning and spawning.env, host, directory), handlers)
    end
    local if_on_host = vim.tbl_map(function(dispatch)
      return function(...)
        if is_on_host then
          return dispatch(...)
        end
      end
    end, dispatchers)
    local ok, server = pcall(config.cmd, if_on_host, ...)
    vim.lsp.rpc.start = start
    if ok and not is_on_host then
      pcall(server.terminate)
      server = ("%s cannot run on %s; see :help g:farhand_local_servers"):format(config.name, host)
    end
    return ok and is_on_host and server or error(server, 0)
  end
end

-- Calls `done(root)`. A root that was worked out on this machine says nothing about the host.
local function find_root(config, place, markers, done)
  local directory, root = url.parent(place.path), config.root_dir
  local named = type(root) == "string" and url.parse(root)
  if named and named.host == place.host then
    return done(named.path)
  elseif type(root) == "string" and root ~= vim.fn.getcwd() and url.relative(root, place.path) then
    return done(root)
  end
  local needs_one = root or config.workspace_folders
  markers = markers or config.root_markers or needs_one and { ".git" }
  if not markers then
    return done(nil)
  end
  roots.find(place.host, directory, markers, function(found)
    done(found or needs_one and directory or nil)
  end)
end

-- Calls `done(cmd)`. A path that only this machine has, as mason's, is left to the host's PATH.
local function find_program(cmd, host, done)
  if type(cmd) ~= "table" or not vim.startswith(cmd[1], "/") or vim.fn.executable(cmd[1]) == 0 then
    return done(cmd)
  end
  rpc.background:call("stat", { host = host, path = cmd[1] }, function(problem)
    done(problem and { cmd[1]:match("[^/]*$"), unpack(cmd, 2) } or cmd)
  end)
end

-- A host's lack of a server is reported once, and again for a buffer that is opened anew.
local function is_known_missing(key, buf)
  local askers = missing[key]
  if askers and not askers[buf] then
    askers[buf] = true
    return true
  end
  missing[key] = nil
end

local function noting_absence(on_exit, key, buf)
  return function(status, ...)
    missing[key] = status == NOT_FOUND_STATUS and { [buf] = true } or nil
    for _, callback in ipairs(type(on_exit) == "table" and on_exit or { on_exit }) do
      callback(status, ...)
    end
  end
end

-- News of the link comes while the user types, so it is cut to one line, which asks for no Enter.
-- A rename that is refused is shown without a stack trace.
local function showing_briefly(handlers)
  local function usual(method)
    return (handlers or {})[method] or vim.lsp.handlers[method]
  end
  local function rename(...)
    local ok, problem = pcall(usual(RENAME), ...)
    return ok or ui.fail((tostring(problem):gsub("^farhand: ", "")))
  end
  local function show(problem, params, ...)
    if params.type ~= ERROR and vim.startswith(params.message, "farhand: ") then
      return ui.say(params.message, "WarningMsg")
    end
    return usual(SHOW_MESSAGE)(problem, params, ...)
  end
  return vim.tbl_extend("force", handlers or {}, { [SHOW_MESSAGE] = show, [RENAME] = rename })
end

--- Calls `done(config)` for the host of `buf`, or `done(nil)` if no server should be started.
function M.for_host(config, buf, markers, done)
  local place = api.nvim_buf_is_valid(buf) and url.parse(api.nvim_buf_get_name(buf))
  local key = place and ("%s %s"):format(place.host, config.name or vim.inspect(config.cmd))
  if not place or vim.bo[buf].filetype == "farhand" or is_known_missing(key, buf) then
    return done(nil)
  end
  find_program(config.cmd, place.host, function(cmd)
    find_root(config, place, markers, function(root)
      local host, directory = place.host, root or url.parent(place.path)
      local remote = vim.tbl_extend("force", config, {})
      remote.farhand = { host = host, original = config }
      remote.root_dir = root and url.format(host, (root:gsub("(.)/$", "%1")))
      remote.workspace_folders, remote.cmd_cwd, remote.cmd_env = nil, nil, nil
      remote.handlers = showing_briefly(config.handlers)
      remote.on_exit = noting_absence(config.on_exit, key, buf)
      if type(cmd) == "function" then
        remote.cmd = function_on_host(config, host, directory)
      else
        remote.name = config.name or cmd[1]:match("[^/]*$")
        remote.cmd = command_on_host(cmd, config.cmd_env, host, directory)
      end
      done(remote)
    end)
  end)
end

return M
