"""Registering a server in the config of Claude Desktop, Claude Code, Cursor or VS Code."""
