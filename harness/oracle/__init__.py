"""Generated programs, interrupted at every point and compared with a run that nothing interrupted."""
