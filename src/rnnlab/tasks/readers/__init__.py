"""Readers of user-supplied data files and of named public datasets."""
