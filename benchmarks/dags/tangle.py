"""A graph of no regular shape, the same at every call."""

from random import Random

ROOTS = 4


def parents(size):
    """Of each node: none for a root, else up to three of the fifty before it."""
    random = Random(size)
    return [
        sorted({random.randrange(max(n - 50, 0), n) for _ in range(3)}) if n >= ROOTS else []
        for n in range(size)
    ]


def link(size, make):
    """Make each node's task from those of its parents."""
    tasks = []
    for number, before in enumerate(parents(size)):
        tasks.append(make(f"n{number}", [tasks[n] for n in before]))
