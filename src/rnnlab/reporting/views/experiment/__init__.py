"""Views of the results of `train`, `compare`, `sweep` and `horizon`."""
