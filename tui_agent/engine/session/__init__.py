"""A session: its turns, prompt queue, schedules, undo and state."""
