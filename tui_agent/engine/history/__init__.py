"""What the model reads, and how that is kept within its context window."""
