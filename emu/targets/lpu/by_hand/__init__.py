"""Schedules that are written by hand, a cycle at a time."""
