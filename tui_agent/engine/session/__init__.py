"""A session: its turns, prompt queue, schedules and undo."""
