"""The fused engine: a compiler from one trial's traced step to a loop that runs many at once.

From the bottom up: `scopes` places instructions, `values` and `arithmetic` are scalars, `memory`
and `tensors` are arrays, `array_rules` and `indexing` lower JAX's primitives, `expansions`
rewrites the rest in terms of those, `interpreter` walks a program, and `kernel` wraps it for
`cpu` or `cuda`.
"""
