"""Tasks whose batches are generated from a random key."""
