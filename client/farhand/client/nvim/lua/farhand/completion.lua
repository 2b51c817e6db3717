-- <Tab> after farhand:// or %:h on the command line. Neovim has no hook for completing
-- :edit's argument, so the key is mapped for just as long as the line ends in such a name.
local listing = require("farhand.listing")
local rpc = require("farhand.rpc")
local url = require("farhand.url")
local api = vim.api

local M = {}

local WAIT_MS = 2500
local KEYS = { ["<Tab>"] = 1, ["<S-Tab>"] = -1 }
local mapped_in -- the buffer that has the mappings
local cycle = {} -- the `lines` that <Tab> goes through, and the `index` of the one shown

local function names_in(directory)
  local _, result = rpc.background:await(function(done)
    if directory == url.SCHEME then
      return rpc.background:call("hosts", {}, done)
    end
    return rpc.background:gather("ls", url.parse(directory), "entries", done)
  end, WAIT_MS)
  if result and result.hosts then
    return vim.tbl_map(function(host)
      return host .. "/"
    end, result.hosts)
  end
  return vim.tbl_map(listing.label, result and result.rows or {})
end

--- The URLs that begin with `typed`. A host that is slow or wants a password has none.
function M.candidates(typed)
  local directory, start = typed:match("^(.*/)(.*)$")
  local found = {}
  if directory == url.SCHEME or url.parse(directory) then
    for _, name in ipairs(names_in(directory)) do
      local hidden = start == "" and vim.startswith(name, ".")
      if vim.startswith(name, start) and not hidden and not name:find("%c") then
        table.insert(found, directory .. name)
      end
    end
  end
  return found
end

-- The line before its last word, and that word expanded, if it is a URL with the cursor after it.
local function split_line()
  local line = vim.fn.getcmdline()
  local before, word = line:match("^(.*%s)(farhand://.*)$")
  if not word then
    before, word = line:match("^(.*%s)([%%#].*)$")
  end
  if word and vim.fn.getcmdpos() > #line and not word:gsub("\\.", ""):find("[%s|]") then
    local name = url.from_argument(word)
    return name and before, name
  end
end

function M.line()
  return cycle.lines[cycle.index]
end

function M.step(direction)
  local before, typed = split_line()
  if not typed then
    return
  end
  -- After a lone match, such as a directory, the next <Tab> looks further.
  if not (cycle.lines and #cycle.lines > 2 and M.line() == vim.fn.getcmdline()) then
    local lines = vim.tbl_map(function(name)
      return before .. vim.fn.fnameescape(name)
    end, M.candidates(typed))
    table.insert(lines, vim.fn.getcmdline())
    cycle = { lines = lines, index = #lines }
  end
  cycle.index = (cycle.index - 1 + direction) % #cycle.lines + 1
  local keys = [[<C-\>eluaeval('require("farhand.completion").line()')<CR>]]
  api.nvim_feedkeys(api.nvim_replace_termcodes(keys, true, false, true), "in", false)
end

local function unmap_keys()
  for key in pairs(mapped_in and KEYS or {}) do
    pcall(api.nvim_buf_del_keymap, mapped_in, "c", key)
  end
  mapped_in = nil
end

--- CmdlineChanged.
function M.map_keys()
  if mapped_in or not split_line() then
    return
  end
  mapped_in = api.nvim_get_current_buf()
  for key, direction in pairs(KEYS) do
    local command = ("<Cmd>lua require('farhand.completion').step(%d)<CR>"):format(direction)
    api.nvim_buf_set_keymap(mapped_in, "c", key, command, { noremap = true })
  end
end

api.nvim_create_autocmd({ "CmdlineChanged", "CmdlineLeave" }, {
  group = api.nvim_create_augroup("farhand_completion", {}),
  pattern = ":",
  callback = function(event)
    if event.event == "CmdlineLeave" or not split_line() then
      unmap_keys()
    end
  end,
})

return M
