"""Faults that show before a run: in plan files, and in Python Dags."""
