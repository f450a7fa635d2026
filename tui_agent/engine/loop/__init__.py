"""The agent loop: ask the model, authorize its calls, run them."""
