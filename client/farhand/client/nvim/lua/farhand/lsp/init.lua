-- The user's language servers, on the host of each farhand:// buffer.
--
-- Neovim has no hook for where a server runs, so the functions that start and attach one are
-- wrapped, from the time that the first such buffer is opened. Local buffers are served as before.
local configs = require("farhand.lsp.configs")
local edits = require("farhand.lsp.edits")
local roots = require("farhand.roots")
local ui = require("farhand.ui")
local url = require("farhand.url")
local api, lsp = vim.api, vim.lsp

local M = {}

local WAIT_MS = 5000
local plain -- the functions as they were
local started = {} -- the ids of the clients that were started here
local taught = setmetatable({}, { __mode = "k" }) -- the root_dir functions that ask the host
local is_launching = false -- some versions of start() call start_client()

local function resolved(buf)
  return (buf or 0) == 0 and api.nvim_get_current_buf() or buf
end

local function host_of(buf)
  return api.nvim_buf_is_valid(buf) and (url.parse(api.nvim_buf_get_name(buf)) or {}).host or nil
end

local function clients_of(buf)
  return lsp.get_clients and lsp.get_clients({ bufnr = buf }) or lsp.buf_get_clients(buf)
end

local function may_serve(config, buf)
  return configs.is_left_alone(config) or configs.host_of(config) == host_of(buf)
end

local function is_same_server(client, config)
  local is_alike = client.config.name == config.name and client.config.root_dir == config.root_dir
  return is_alike and not client:is_stopped()
end

local function on_same_machine(reuse)
  return function(client, config)
    local is_alike = configs.host_of(client.config) == configs.host_of(config)
    return is_alike and (reuse or is_same_server)(client, config)
  end
end

local function find_started(is_wanted)
  for id in pairs(started) do
    local client = lsp.get_client_by_id(id)
    started[id] = client and true
    if client and is_wanted(client) then
      return id
    end
  end
end

-- vim.lsp.start(), for Neovim 0.7.
local function start_or_reuse(config, options)
  local id = find_started(function(client)
    return on_same_machine()(client, config)
  end) or plain.start_client(config)
  return id and plain.buf_attach_client(options.bufnr, id) and id or nil
end

local function launch(config, options)
  is_launching = true
  local ok, id = pcall(plain.start or start_or_reuse, config, options)
  is_launching = false
  if not ok then
    error(id, 0)
  elseif id then
    started[id] = true
  end
  return id
end

local function start_here(config, options)
  -- Neovim's own test takes two servers of one name for the same if neither has a root.
  local could_mistake = options.reuse_client
    or find_started(function(client)
      return client.config.farhand and client.name == config.name and not client.config.root_dir
    end)
  options.reuse_client = could_mistake and on_same_machine(options.reuse_client) or nil
  return launch(config, options)
end

-- Calls `use(config)` once that is known for the host. If `waits`, returns what that returns.
local function with_config(config, buf, markers, waits, use)
  local is_done, result = false, nil
  configs.for_host(config, buf, markers, function(remote)
    is_done = true
    if remote and api.nvim_buf_is_loaded(buf) then
      ui.under("unsilent", function() -- a buffer's autocommands are run under :silent
        result = use(remote)
      end)
    end
  end)
  if waits then
    ui.wait(function()
      return is_done
    end, WAIT_MS)
  end
  return result
end

local function start_on_host(config, options, waits)
  local markers = options._root_markers
  options._root_markers, options.reuse_client = nil, on_same_machine(options.reuse_client)
  return with_config(config, options.bufnr, markers, waits, function(remote)
    return launch(remote, options)
  end)
end

local function start(config, options)
  options = vim.tbl_extend("force", options or {}, { bufnr = resolved((options or {}).bufnr) })
  -- A restart attaches no buffer yet, and gives the configuration that the client had.
  if configs.is_left_alone(config) or options.attach == false then
    return launch(config, options)
  elseif not host_of(options.bufnr) then
    return start_here(configs.original(config), options)
  end
  -- vim.lsp.enable() gives markers, and has no use for the client's id.
  return start_on_host(configs.original(config), options, not options._root_markers)
end

local function start_client(config)
  local buf = api.nvim_get_current_buf()
  if is_launching or config.farhand or may_serve(config, buf) then
    return plain.start_client(config)
  end
  return with_config(config, buf, nil, true, plain.start_client)
end

-- A server on another machine than the buffer's file gets a twin on the right one.
local function attach(buf, id)
  local client = lsp.get_client_by_id(id)
  if not client or may_serve(client.config, resolved(buf)) then
    return plain.buf_attach_client(buf, id)
  end
  return start(client.config, { bufnr = buf }) ~= nil
end

local function serves_filetype(config, buf)
  return not config.filetypes or vim.tbl_contains(config.filetypes, vim.bo[buf].filetype)
end

-- vim.lsp.enable() passes over a server whose program is not on this machine.
local function start_enabled(buf, config)
  local is_passed_over = type(config.cmd) == "table" and vim.fn.executable(config.cmd[1]) == 0
  if not (is_passed_over and serves_filetype(config, buf)) then
    return
  end
  config = vim.deepcopy(config)
  local options = { bufnr = buf, reuse_client = config.reuse_client }
  if type(config.root_dir) ~= "function" then
    return start_on_host(config, options)
  end
  config.root_dir(buf, vim.schedule_wrap(function(root)
    config.root_dir = root
    start_on_host(config, options)
  end))
end

-- lspconfig's setup() passes over every buffer that is not a local file.
local function start_from_lspconfig(buf, server)
  if server.manager and server.autostart ~= false and serves_filetype(server, buf) then
    local found, root = pcall(server.get_root_dir, api.nvim_buf_get_name(buf), buf)
    start_on_host(server.make_config(found and root or vim.fn.getcwd()), { bufnr = buf })
  end
end

-- Configurations can be loaded or changed at any time, so this is done again for each buffer.
local function teach_configurations()
  roots.teach_lspconfig()
  for name in pairs(rawget(lsp, "_enabled_configs") or {}) do
    local config = lsp.config[name] or {}
    local find = config.root_dir
    if type(find) == "function" and not taught[find] and not configs.is_left_alone(config) then
      config.root_dir = roots.asking_the_host(find)
      taught[config.root_dir] = true
    end
  end
end

local function start_passed_over(buf)
  if not (host_of(buf) and vim.bo[buf].filetype ~= "" and vim.bo[buf].filetype ~= "farhand") then
    return
  end
  teach_configurations()
  for name in pairs(rawget(lsp, "_enabled_configs") or {}) do
    start_enabled(buf, lsp.config[name] or {})
  end
  for _, server in pairs(package.loaded["lspconfig.configs"] or {}) do
    if type(server) == "table" then
      start_from_lspconfig(buf, server)
    end
  end
end

local function enable(...)
  roots.teach_lspconfig()
  plain.enable(...)
  teach_configurations()
  vim.schedule(function()
    vim.tbl_map(start_passed_over, vim.tbl_filter(api.nvim_buf_is_loaded, api.nvim_list_bufs()))
  end)
end

--- Call before a farhand:// buffer gets its filetype.
function M.install()
  teach_configurations()
  if plain then
    return
  end
  plain = {}
  local wrappers = {
    start = start,
    start_client = start_client,
    buf_attach_client = attach,
    enable = enable,
  }
  for name, wrapper in pairs(wrappers) do
    plain[name] = rawget(lsp, name)
    lsp[name] = plain[name] and wrapper
  end
  roots.teach_neovim()
  edits.install()
  api.nvim_create_autocmd("FileType", {
    group = api.nvim_create_augroup("farhand_lsp", {}),
    callback = function(event)
      if host_of(event.buf) then
        vim.schedule(function()
          start_passed_over(event.buf)
        end)
      end
    end,
  })
end

--- Call `rename()`. Servers know a buffer by its name, so they close it before and open it after.
function M.across_rename(buf, rename)
  local clients = vim.tbl_values(clients_of(buf))
  for _, client in ipairs(clients) do
    lsp.buf_detach_client(buf, client.id)
  end
  rename()
  for _, client in ipairs(clients) do
    lsp.buf_attach_client(buf, client.id)
  end
end

--- For a buffer that has become a host's by :saveas, and may have this machine's servers.
function M.adopt(buf)
  M.install()
  M.across_rename(buf, function() end)
end

return M
