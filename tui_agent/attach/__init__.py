"""The screen's side of a host: starting one, reaching one, and moving between them."""
