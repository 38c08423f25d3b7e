"""MCP as values and decisions, shared by every transport. No I/O and no clock."""
