"""The CPU back end, which compiles a loop to native code with LLVM and calls it through XLA's FFI.

The modules run in this order: `tiling` and `schedule` plan the loop, `kernel` emits it as LLVM IR, `ffi_handler` wraps
it for XLA, and `native` compiles and loads it. `backend` connects them.
"""
