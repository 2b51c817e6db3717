-- farhand://HOST/PATH. Nothing in it is escaped, and /~ is the home directory.
-- HOST:PORT stands for the host ssh://HOST:PORT.
local M = {}

M.SCHEME = "farhand://"

--- `path` with no `.`, `..` or doubled slash, as a shell's `cd` would read it.
function M.normal(path)
  local start, names = path:match("^~?"), {}
  for name in path:sub(#start + 1):gmatch("[^/]+") do
    if name == ".." and (start == "" or #names > 0 and names[#names] ~= "..") then
      table.remove(names)
    elseif name ~= "." then
      table.insert(names, name)
    end
  end
  local ending = #names > 0 and path:find("/%.?%.?$") and "/" or ""
  return start .. "/" .. table.concat(names, "/") .. ending
end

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
  return { host = host, path = M.normal(path) }
end

--- The URL that a command's argument stands for, as in `%:h/my\ notes`, or nil if it is no URL.
function M.from_argument(word)
  local special = vim.fn.matchstr(word, [[^\%(%\|#\d*\)\%(:[phr]\)*]])
  local start = special == "" and "" or vim.fn.expand(special)
  local name = start .. word:sub(#special + 1):gsub("\\(.)", "%1")
  return vim.startswith(name, M.SCHEME) and name or nil
end

--- `path` is absolute, or starts with ~.
function M.format(host, path)
  return M.SCHEME .. host:gsub("^ssh://(.*:%d+[^:]*)$", "%1") .. (vim.startswith(path, "/") and "" or "/") .. path
end

function M.join(directory, name)
  return directory:gsub("/$", "") .. "/" .. name
end

--- What `path` means in `directory`.
function M.resolve(directory, path)
  return M.normal((path:find("^/") or path:find("^~/")) and path or M.join(directory, path))
end

--- `path` from `directory` on, or nil if it is not beneath that.
function M.relative(directory, path)
  local start = M.join(directory, "")
  return vim.startswith(path, start) and path:sub(#start + 1) or nil
end

--- The directory that `path` is in, with a final slash.
function M.parent(path)
  return path:gsub("/+$", ""):match("^.*/") or "/"
end

return M
