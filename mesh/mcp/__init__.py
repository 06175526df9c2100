"""The MCP server over the tool catalogue, for lines and HTTP, and the `transit mcp` that carries a harness's lines."""
