"""The functions that build report sections, grouped by subject. `reporting.registry` assigns their names."""
