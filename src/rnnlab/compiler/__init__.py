"""The compiler behind the fused engine, from a traced step to a kernel. docs/compiler.md describes the pipeline."""
