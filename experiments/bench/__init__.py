"""CPU benchmarks. Each public module is a section, with a function `main()` that prints Markdown.

A section runs in its own process, which is pinned to `CORE_COUNT` cores if the module defines it, else to two.
"""
