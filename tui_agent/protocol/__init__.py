"""What passes between a session and its front ends. It knows nothing of either."""
