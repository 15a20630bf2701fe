"""Model specifications, parameter budgets, and the predictor that connects a model to a task."""
