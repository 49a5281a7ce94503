"""The WebSockets: one for agents, one for pages."""
