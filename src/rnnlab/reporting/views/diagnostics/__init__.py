"""Views of the results of the diagnostics."""
