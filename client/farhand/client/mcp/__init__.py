"""The MCP server. Nothing outside this package imports the `mcp` SDK."""
