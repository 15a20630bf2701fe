"""The cell contract, and networks built from cells."""
