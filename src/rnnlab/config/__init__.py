"""Settings, factory specifications and their validation. This package does not import JAX."""
