"""The Blocked page and its REST API."""
