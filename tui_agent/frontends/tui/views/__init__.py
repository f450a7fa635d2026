"""Screens that cover the transcript and take the keyboard until they are closed."""
