"""The MCP server over the tool catalogue, for stdio and HTTP."""
