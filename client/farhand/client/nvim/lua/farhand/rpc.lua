-- A connection to the daemon that never blocks, opened on first use and again when it is lost.
local ui = require("farhand.ui")
local uv = vim.uv or vim.loop

local REQUEST, REPLY = 0, 1
local CLIENT = ("nvim-%d-%.0f"):format(uv.os_getpid(), uv.hrtime())

local Connection = {}
Connection.__index = Connection

local M = {}

function M.command(...)
  return vim.list_extend(vim.deepcopy(vim.g.farhand_command or { "farhand" }), { ... })
end

local function failure(code, message)
  return { code = code, message = message }
end

-- Calls `done(problem, stdout, stderr)`.
local function run(command, done)
  local output = {}
  local function keep(_, lines, stream)
    output[stream] = table.concat(lines, "\n"):gsub("\n$", ""):gsub("^farhand: ", "")
  end
  local started, job = pcall(vim.fn.jobstart, command, {
    stdin = "null",
    stdout_buffered = true,
    stderr_buffered = true,
    on_stdout = keep,
    on_stderr = keep,
    on_exit = function(_, status)
      if status == 0 then
        return done(nil, output.stdout or "", output.stderr or "")
      end
      done(failure("config", output.stderr ~= "" and output.stderr or "the daemon did not start"))
    end,
  })
  if not started or job <= 0 then
    done(failure("config", ("cannot run %s; run `farhand setup nvim`"):format(command[1])))
  end
end

local last_notice = ""

-- The command starts the daemon if need be, replaces one that an upgrade has outdated, gives up on
-- one that is stuck, and knows the rules for where its socket is. Calls `done(problem, path)`.
local function find_socket(done)
  run(M.command("daemon", "--start"), function(problem, path, notice)
    done(problem, path)
    if not problem and notice ~= "" and notice ~= last_notice then
      last_notice = notice
      vim.notify("farhand: " .. ui.sanitized(notice), vim.log.levels.WARN)
    end
  end)
end

local function without_nils(fields)
  if type(fields) ~= "table" then
    return nil
  end
  for key, value in pairs(fields) do
    if value == vim.NIL then
      fields[key] = nil
    end
  end
  return fields
end

function Connection:_connect()
  find_socket(function(problem, path)
    local found = not problem and uv.fs_stat(path)
    if not (found and found.type == "socket" and found.uid == uv.getuid()) then
      return self:_fail(problem or failure("config", path .. " is not a socket of your own"))
    end
    local pipe = uv.new_pipe(false)
    pipe:connect(
      path,
      vim.schedule_wrap(function(refusal)
        if refusal then
          pipe:close()
          return self:_fail(failure("no_daemon", ("cannot reach %s: %s"):format(path, refusal)))
        end
        self:_start_reading(pipe)
      end)
    )
  end)
end

function Connection:_start_reading(pipe)
  local unpack_next = vim.mpack.Unpacker()
  self.pipe = pipe
  pipe:read_start(function(_, chunk)
    if not chunk then
      pipe:close()
      return self:_fail(failure("no_daemon", "the daemon stopped"))
    end
    local position = 1
    while position <= #chunk do
      local message
      message, position = unpack_next(chunk, position)
      if message then
        self:_receive(message)
      end
    end
  end)
  -- If `hello` is refused, so is every call, with the same reason.
  pipe:write(vim.mpack.encode({ REQUEST, 0, "hello", { self:_hello_params() } }))
  pipe:write(self.unsent)
  self.unsent = nil
end

function Connection:_fail(problem)
  local calls = self.calls
  self.calls, self.pipe, self.unsent = {}, nil, nil
  for _, call in pairs(calls) do
    vim.schedule(function()
      call.done(problem)
    end)
  end
end

-- This runs in a libuv callback, where the editor's API is forbidden, so the rest is scheduled.
function Connection:_receive(message)
  if message[1] == REPLY then
    local call = self.calls[message[2]]
    self.calls[message[2]] = nil
    return call and vim.schedule(function()
      call.done(without_nils(message[3]), without_nils(message[4]))
    end)
  end
  local fields = without_nils(message[3][1])
  local call, pipe = self.calls[fields.id], self.pipe
  vim.schedule(function()
    if message[2] == "prompt" then
      local text = ui.ask(fields)
      -- After a reconnect, this number could belong to another prompt.
      if fields.prompt and self.pipe == pipe then
        self:call("answer", { prompt = fields.prompt, text = text })
      end
    elseif call and call.on_data then
      call.on_data(fields)
    end
  end)
end

function Connection:_hello_params()
  local env = vim.fn.environ()
  env[""] = nil
  return {
    kind = "nvim",
    umask = tonumber(vim.fn.system({ "sh", "-c", "umask" }), 8),
    client = CLIENT,
    prompts = self.prompts,
    env = env,
    cwd = uv.cwd(),
  }
end

--- `done(problem, result)` is called once, and never before this returns. Returns the call's id.
--- A problem's code is the daemon's, or `no_daemon`, which leaves a mutation's outcome unknown.
function Connection:call(method, params, done, on_data)
  local first = not (self.pipe or self.unsent)
  if first then
    self.unsent = {}
  end
  self.last_id = self.last_id + 1
  local id = self.last_id
  self.calls[id] = { done = done or function() end, on_data = on_data }
  local request = vim.mpack.encode({ REQUEST, id, method, { params } })
  if self.pipe then
    self.pipe:write(request)
  else
    table.insert(self.unsent, request)
  end
  if first then
    self:_connect()
  end
  return id
end

function Connection:is_running(id)
  return self.calls[id] ~= nil
end

function Connection:cancel(id)
  if self:is_running(id) then
    self:call("cancel", { id = id })
  end
end

--- A streamed call, whose result gains `rows`: the `field` of every part, in one list.
function Connection:gather(method, params, field, done)
  local rows = {}
  params = vim.tbl_extend("error", params, { stream = true })
  return self:call(method, params, function(problem, result)
    done(problem, result and vim.tbl_extend("force", result, { rows = rows }))
  end, function(part)
    vim.list_extend(rows, type(part[field]) == "table" and part[field] or { part[field] })
  end)
end

--- Wait for the call that `start(done)` makes, and return its `problem, result`.
--- If the wait ends first, the call is cancelled and the problem's code is `gave_up`.
function Connection:await(start, limit_ms)
  local reply
  local id = start(function(problem, result)
    reply = { problem = problem, result = result }
  end)
  ui.wait(function()
    return reply ~= nil
  end, limit_ms)
  self:cancel(id)
  reply = reply or { problem = failure("gave_up", "the daemon does not answer") }
  return reply.problem, reply.result
end

local function new(prompts)
  return setmetatable({ prompts = prompts, calls = {}, last_id = 0 }, Connection)
end

-- Calls that the user did not ask for use `background`, which never prompts for a password.
M.foreground, M.background = new(true), new(false)

return M
