-- farhand://HOST/PATH. Nothing in it is escaped, and /~ is the home directory.
-- HOST:PORT stands for the host ssh://HOST:PORT.
local M = {}

M.SCHEME = "farhand://"

--- `{ host, path }`, or nil if `name` is not such a URL.
function M.parse(name)
  local host, path = name:match("^farhand://(ssh://[^/]+)(.*)$")
  if not host then
    host, path = name:match("^farhand://([^/]+)(.*)$")
  end
  if not host then
    return nil
  end
  host = host:gsub("^[^:]+:%d+$", "ssh://%0"):gsub("^[^:]+:%d+%+[^:]+$", "ssh://%0")
  if path == "" or path == "/~" or vim.startswith(path, "/~/") then
    path = "~" .. path:sub(3)
  end
  return { host = host, path = path }
end

--- `path` is absolute, or starts with ~.
function M.format(host, path)
  return M.SCHEME .. host:gsub("^ssh://(.*:%d+[^:]*)$", "%1") .. (vim.startswith(path, "/") and "" or "/") .. path
end

function M.join(directory, name)
  return directory:gsub("/$", "") .. "/" .. name
end

--- The directory that `path` is in, with a final slash.
function M.parent(path)
  return path:gsub("/+$", ""):match("^.*/") or "/"
end

return M
