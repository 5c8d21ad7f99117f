"""What Dag authors put in a Dag."""
