"""What runs in the task's own process."""
