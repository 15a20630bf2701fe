"""Views of trained models and their evaluation histories."""
