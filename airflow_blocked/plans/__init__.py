"""Plans given as data: reading, checking and running them."""
