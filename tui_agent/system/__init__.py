"""Plumbing that knows nothing of the agent: text, paths, logging, files and git."""
