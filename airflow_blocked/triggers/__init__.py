"""Triggers. Their class paths and arguments are stored with parked tasks, so neither may change."""
