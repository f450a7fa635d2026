"""A conversation: its events, and the messages that the model reads."""
