"""The pieces that programs are made of. Each function writes a few statements of a body."""
