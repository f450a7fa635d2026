"""Batches: many jobs from one file, here or on Ray."""
