"""The innermost loop of the dense search: lower bounds for 8 queries × 32 rows.

It is spelled out in LLVM's portable vector operations, because the auto-vectoriser does not
keep a whole patch in registers. Unlike a BLAS call, it can also test the bounds before they
leave the registers, serves Manhattan distance too, and starts no threads of its own.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mlknn_mlflow.compiling import intrinsic

PANEL = 32  # rows that are stored side by side, feature by feature
PATCH = 8  # queries that meet a panel at once

_FLOATS = ir.VectorType(ir.FloatType(), PANEL)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class _Vectors:
    """Emits operations on PANEL float32 values."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def at(self, pointer: ir.Value, offset: int) -> ir.Value:
        return self.builder.gep(pointer, [_INT64(offset)])

    def load(self, pointer: ir.Value) -> ir.Value:
        return self.builder.load(self.builder.bitcast(pointer, _FLOATS.as_pointer()), align=4)

    def store(self, vector: ir.Value, pointer: ir.Value) -> None:
        self.builder.store(vector, self.builder.bitcast(pointer, _FLOATS.as_pointer()), align=4)

    def repeat(self, pointer: ir.Value, offset: int) -> ir.Value:
        value = self.builder.load(self.at(pointer, offset))
        first = self.builder.insert_element(_FLOATS(None), value, _INT32(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_INT32, PANEL)(None))

    def add_product(self, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        signature = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        name = f"llvm.fmuladd.v{PANEL}f32"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, [a, b, total])

    def add_minimum(self, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        smaller = self.builder.select(self.builder.fcmp_ordered("<", b, a), b, a)
        return self.builder.fadd(total, smaller)

    def at_least_zero(self, vector: ir.Value) -> ir.Value:
        positive = self.builder.fcmp_ordered(">", vector, _FLOATS(None))
        return self.builder.select(positive, vector, _FLOATS(None))

    def bits_below(self, vector: ir.Value, limits: ir.Value) -> ir.Value:
        below = self.builder.fcmp_ordered("<", vector, limits)
        return self.builder.zext(self.builder.bitcast(below, ir.IntType(PANEL)), _INT64)


def _emit_totals(
    vectors: _Vectors, add: Callable, queries: Any, rows: Any, n_features: Any, members: range
) -> list[ir.Value]:
    builder = vectors.builder
    totals = [cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in members]
    with cgutils.for_range(builder, n_features) as loop:
        offset = [builder.mul(loop.index, _INT64(PANEL))]
        row_values = vectors.load(builder.gep(rows, offset))
        for member, total in zip(members, totals, strict=True):
            query_value = vectors.repeat(builder.gep(queries, offset), member)
            builder.store(add(vectors, builder.load(total), query_value, row_values), total)
    return [builder.load(total) for total in totals]


def _emit_patch(
    vectors: _Vectors, add: Callable, at_once: int, n_features: Any, *arrays: Any
) -> Any:
    queries, query_biases, query_limits, rows, row_biases, row_limits, bounds, hits = arrays
    builder = vectors.builder
    any_hits = _INT64(0)
    for first in range(0, PATCH, at_once):
        members = range(first, first + at_once)
        totals = _emit_totals(vectors, add, queries, rows, n_features, members)
        biases, limits = vectors.load(row_biases), vectors.load(row_limits)
        for member, total in zip(members, totals, strict=True):
            bias = builder.fadd(vectors.repeat(query_biases, member), biases)
            bound = vectors.at_least_zero(vectors.add_product(bias, total, _FLOATS([-2.0] * PANEL)))
            for_query = vectors.bits_below(bound, vectors.repeat(query_limits, member))
            for_rows = builder.shl(vectors.bits_below(bound, limits), _INT64(PANEL))
            bits = builder.or_(for_query, for_rows)
            vectors.store(bound, vectors.at(bounds, member * PANEL))
            builder.store(bits, vectors.at(hits, member))
            any_hits = builder.or_(any_hits, bits)
    return any_hits


@intrinsic
def bound_patch(typing_context: Any, uses_minimum: Any, n_features: Any, arrays: Any) -> Any:
    """Set ``bounds[i, j]`` to max(0, bias i + bias j − 2 × Σ product or minimum).

    ``arrays`` holds the panel, biases and limits of the queries, the same of the rows, then
    ``bounds`` and ``hits``. Bit j of ``hits[i]`` says that the bound is below query i's limit,
    and bit 32 + j that it is below row j's. Returns whether any bit is set.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        pointers = [
            context.make_array(array_type)(context, builder, array).data
            for array_type, array in zip(
                arrays, cgutils.unpack_tuple(builder, arguments[2]), strict=True
            )
        ]
        # Only AVX-512 has the registers for all the queries' totals.
        at_once = PATCH if "+avx512f" in context.codegen().magic_tuple()[2] else 2
        hits = cgutils.alloca_once(builder, _INT64)
        with builder.if_else(arguments[0]) as branches:
            adders = _Vectors.add_minimum, _Vectors.add_product
            for branch, add in zip(branches, adders, strict=True):
                with branch:
                    found = _emit_patch(_Vectors(builder), add, at_once, arguments[1], *pointers)
                    builder.store(found, hits)
        return cgutils.is_not_null(builder, builder.load(hits))

    return types.boolean(types.boolean, types.int64, arrays), emit


@intrinsic
def lowest_bit(typing_context: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), emit
