"""Flow analysis: every diagnostic on untrained, trained or imported models, with a report."""
