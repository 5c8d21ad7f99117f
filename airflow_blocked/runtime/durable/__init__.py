"""Steps, effects, waits and cursors, as a worker runs them. The rules are in ``core.replay``."""
