-- farhand://HOST/PATH. Nothing in it is escaped, and /~ is the home directory.
local M = {}

M.SCHEME = "farhand://"

--- `{ host, path }`, or nil if `name` is not such a URL.
function M.parse(name)
  local host, path = name:match("^farhand://([^/]+)(.*)$")
  if not host then
    return nil
  end
  if path == "" or path == "/~" or vim.startswith(path, "/~/") then
    path = "~" .. path:sub(3)
  end
  return { host = host, path = path }
end

--- `path` is absolute, or starts with ~.
function M.format(host, path)
  return M.SCHEME .. host .. (vim.startswith(path, "/") and "" or "/") .. path
end

function M.join(directory, name)
  return directory:gsub("/$", "") .. "/" .. name
end

--- The directory that `path` is in, with a final slash.
function M.parent(path)
  return path:gsub("/+$", ""):match("^.*/") or "/"
end

return M
