"""The mutable graph that kernels read and toggle."""
