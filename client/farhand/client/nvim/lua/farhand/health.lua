-- :checkhealth farhand
local rpc = require("farhand.rpc")

local M = {}

local WAIT_MS = 10000

-- Neovim 0.7 keeps these in another module, and until 0.10 under other names.
local function report(kind, ...)
  local health = vim.health or require("health")
  return (health[kind] or health["report_" .. kind])(...)
end

function M.check()
  report("start", "farhand")
  local program = rpc.command()[1]
  if vim.fn.executable(program) == 0 then
    return report("error", "cannot run " .. program, { "Run `farhand setup nvim`" })
  end
  local installed = vim.trim(vim.fn.system(rpc.command("--version")))
  report("ok", ("%s at %s"):format(installed, program))
  local problem, status = rpc.background:await(function(done)
    return rpc.background:call("status", {}, done)
  end, WAIT_MS)
  if problem then
    return report("error", problem.message, { "Run `farhand doctor`" })
  end
  local daemon = ("farhand %s, pid %d"):format(status.version, status.pid)
  report("ok", ("the daemon (%s) answers at %s"):format(daemon, status.socket))
  if status.fences > 0 then
    report("warn", "some files cannot be saved for now", { "Run `farhand fences`" })
  end
  for _, connection in ipairs(status.connections) do
    report("info", ("connected to %s by %s"):format(connection.host, connection.transport))
  end
end

return M
