"""The MCP server. Each tool call runs one command of the CLI in a child process."""
