"""The rules by which a task that runs again follows its record. `docs/checkpoints.md` states them."""
