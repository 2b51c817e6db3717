" Files on SSH hosts, through the farhand daemon. The Lua modules load on first use.
if exists('g:loaded_farhand')
  finish
endif
let g:loaded_farhand = 1

" Only an exception stops the rest of a command such as :wq, and Lua cannot raise one.
" The caller executes the result, so that no call stack is printed above the message.
function s:raise(problem) abort
  let s:problem = a:problem
  return a:problem is v:null ? '' : 'try | echoerr "farhand:" s:problem | endtry'
endfunction

augroup farhand
  autocmd!
  autocmd BufReadCmd farhand://* ++nested lua require('farhand.reading').open()
  autocmd FileReadCmd farhand://* execute s:raise(luaeval('require("farhand.reading").insert()'))
  autocmd BufWriteCmd farhand://* ++nested execute s:raise(luaeval('require("farhand.saving").write()'))
  autocmd FileWriteCmd farhand://* execute s:raise(luaeval('require("farhand.saving").write_range()'))
  autocmd FileAppendCmd farhand://* execute s:raise('appending is not supported; open the file')
  autocmd CmdlineChanged : if getcmdline() =~# 'farhand://' || getcmdline() =~# '\s[%#]' && @% . @# =~# 'farhand://'
        \ | call luaeval('require("farhand.completion").map_keys()') | endif
augroup END

command -bar FarhandDiff lua require('farhand.conflict').diff()
command -nargs=+ FarhandGrep call luaeval('require("farhand.grep").run(_A)', <q-args>)
command -nargs=* FarhandFind call luaeval('require("farhand.finder").run(_A)', <q-args>)
command -bang -nargs=* FarhandMake call luaeval('require("farhand.commands").make(unpack(_A))', [<q-args>, <q-bang>])
command -range -nargs=+ FarhandRun call luaeval('require("farhand.commands").run(unpack(_A))', [<q-args>, <range>, <line1>, <line2>])
command -nargs=* FarhandTerminal call luaeval('require("farhand.terminal").open(unpack(_A))', [<q-args>, <q-mods>])
command -bar FarhandErrors lua require('farhand.errors').from_buffer()
command -bar -bang FarhandRecover call luaeval('require("farhand.unsaved").recover(_A)', <q-bang>)
command -bar FarhandSudoEdit let b:farhand_sudo = v:true | edit
command -bar -bang FarhandSudoWrite call luaeval('require("farhand.saving").write_as_root(_A)', <q-bang>)
