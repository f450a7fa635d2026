"""The terminal that a supervisor gives a command. Only a supervisor that needs one imports this."""
