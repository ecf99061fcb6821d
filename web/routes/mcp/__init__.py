"""The MCP server, whose tools are the agents. All but `route.py` need the extra `mcp`."""
