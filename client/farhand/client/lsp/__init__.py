"""`farhand lsp`: an editor's session with a language server, kept up across lost links."""
