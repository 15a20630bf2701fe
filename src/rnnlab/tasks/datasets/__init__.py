"""Data tasks: tasks built from a finite dataset. Each task's module has its factory and its codec."""
