"""The innermost loop of the dense search: lower bounds for 8 queries × 32 rows.

It is spelled out in LLVM's vector operations, because the auto-vectoriser does not keep many
sums in registers. Unlike a BLAS call, it can also test the bounds before they leave the
registers, serves Manhattan distance too, and starts no threads of its own.
"""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mlknn_mlflow.compiling import intrinsic

PANEL = 32  # A panel is a block of rows that are stored side by side, word by word.
QUERY_BLOCK = 8  # The microkernel compares so many queries with a panel at once.

# These are the terms that can be summed. A word holds one float32, or two 16-bit integers.
PRODUCTS, MINIMA, INTEGER_PRODUCTS, INTEGER_MINIMA = range(4)
INTEGER_TERMS = INTEGER_PRODUCTS, INTEGER_MINIMA

_FLOAT, _INT16, _INT32, _INT64 = ir.FloatType(), ir.IntType(16), ir.IntType(32), ir.IntType(64)


class Tile(NamedTuple):
    """The part of the microkernel's block whose sums fill half of the vector registers."""

    queries: int
    rows: int
    lanes: int  # This is the number of words in a register.
    multiply_pairs: str | None = None  # This instruction sums the two products of each word.


TILES = {
    "avx512bw": Tile(8, 32, 16, "llvm.x86.avx512.pmaddw.d.512"),
    "avx2": Tile(4, 16, 8, "llvm.x86.avx2.pmadd.wd"),
    "sse2": Tile(4, 8, 4, "llvm.x86.sse2.pmadd.wd"),
    "neon": Tile(4, 16, 4),
}


def choose_tile(triple: str, features: str) -> Tile:
    """Choose the tile from LLVM's description of the processor. The NEON tile works everywhere."""
    if not triple.startswith("x86_64"):
        return TILES["neon"]
    return next((TILES[name] for name in TILES if f"+{name}" in features.split(",")), TILES["sse2"])


class _Side(NamedTuple):
    """Pointers to the entries of the first query or of the first row."""

    words: ir.Value
    steps: ir.Value
    biases: ir.Value
    limits: ir.Value


class _Vectors:
    """Emit LLVM operations on one register of float32 values."""

    def __init__(self, builder: ir.IRBuilder, tile: Tile) -> None:
        self.builder, self.tile = builder, tile
        self.floats, self.integers = (ir.VectorType(each, tile.lanes) for each in (_FLOAT, _INT32))
        self.pairs = ir.VectorType(_INT16, 2 * tile.lanes)

    def at(self, pointer: ir.Value, offset: int) -> ir.Value:
        return self.builder.gep(pointer, [_INT64(offset)])

    def load(self, pointer: ir.Value, offset: int) -> ir.Value:
        return self.builder.load(self._vector_at(pointer, offset), align=4)

    def store(self, vector: ir.Value, pointer: ir.Value, offset: int) -> None:
        self.builder.store(vector, self._vector_at(pointer, offset), align=4)

    def repeat(self, pointer: ir.Value, offset: int) -> ir.Value:
        value = self.builder.load(self.at(pointer, offset))
        first = self.builder.insert_element(self.floats(None), value, _INT32(0))
        return self.builder.shuffle_vector(first, first, self.integers(None))

    def add_product(self, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        return self._call(f"llvm.fmuladd.v{self.tile.lanes}f32", self.floats, a, b, total)

    def add_minimum(self, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        smaller = self.builder.select(self.builder.fcmp_ordered("<", b, a), b, a)
        return self.builder.fadd(total, smaller)

    def add_integer_products(self, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        builder, lanes = self.builder, self.tile.lanes
        pairs = [builder.bitcast(words, self.pairs) for words in (a, b)]
        if self.tile.multiply_pairs:
            sums = self._call(self.tile.multiply_pairs, self.integers, *pairs)
        else:  # This is needed for an index that was pickled on another kind of processor.
            wide = builder.mul(*(builder.sext(p, ir.VectorType(_INT32, 2 * lanes)) for p in pairs))
            halves = (self.integers(list(range(first, 2 * lanes, 2))) for first in (0, 1))
            sums = builder.add(*(builder.shuffle_vector(wide, wide, half) for half in halves))
        return builder.add(total, sums)

    def add_integer_minima(self, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        pairs = (self.builder.bitcast(words, self.pairs) for words in (a, b))
        smaller = self._call(f"llvm.smin.v{self.pairs.count}i16", self.pairs, *pairs)
        return self.add_integer_products(total, smaller, self.pairs([1] * self.pairs.count))

    def at_least_zero(self, vector: ir.Value) -> ir.Value:
        positive = self.builder.fcmp_ordered(">", vector, self.floats(None))
        return self.builder.select(positive, vector, self.floats(None))

    def bits_below(self, vector: ir.Value, limits: ir.Value, shift: int) -> ir.Value:
        below = self.builder.fcmp_ordered("<", vector, limits)
        bits = self.builder.zext(self.builder.bitcast(below, ir.IntType(self.tile.lanes)), _INT64)
        return self.builder.shl(bits, _INT64(shift))

    def _vector_at(self, pointer: ir.Value, offset: int) -> ir.Value:
        return self.builder.bitcast(self.at(pointer, offset), self.floats.as_pointer())

    def _call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)


_ADDERS: dict[int, Callable] = {
    PRODUCTS: _Vectors.add_product,
    MINIMA: _Vectors.add_minimum,
    INTEGER_PRODUCTS: _Vectors.add_integer_products,
    INTEGER_MINIMA: _Vectors.add_integer_minima,
}


def _emit_totals(
    vectors: _Vectors, terms: int, n_words: ir.Value, queries: _Side, rows: _Side
) -> dict[tuple[int, int], ir.Value]:
    """Emit the sums of a tile, and return them by query and by the first row of a register."""
    builder, tile = vectors.builder, vectors.tile
    zeros = (vectors.integers if terms in INTEGER_TERMS else vectors.floats)(None)
    places = product(range(tile.queries), range(0, tile.rows, tile.lanes))
    sums = {place: cgutils.alloca_once_value(builder, zeros) for place in places}
    with cgutils.for_range(builder, n_words) as loop:
        offset = [builder.mul(loop.index, _INT64(PANEL))]
        query_words, row_words = (builder.gep(side.words, offset) for side in (queries, rows))
        for (i, j), total in sums.items():
            words = vectors.repeat(query_words, i), vectors.load(row_words, j)
            builder.store(_ADDERS[terms](vectors, builder.load(total), *words), total)
    totals = {place: builder.load(total) for place, total in sums.items()}
    if terms in INTEGER_TERMS:
        for (i, j), total in totals.items():
            steps = builder.fmul(vectors.repeat(queries.steps, i), vectors.load(rows.steps, j))
            totals[i, j] = builder.fmul(builder.sitofp(total, vectors.floats), steps)
    return totals


def _emit_block(vectors: _Vectors, terms: int, n_words: ir.Value, pointers: list) -> None:
    builder, tile = vectors.builder, vectors.tile
    bounds, hits = pointers[8:]
    minus_two = vectors.floats([-2.0] * tile.lanes)
    with (
        cgutils.for_range(builder, _INT64(PANEL // tile.rows)) as across,
        cgutils.for_range(builder, _INT64(QUERY_BLOCK // tile.queries)) as down,
    ):
        query = builder.mul(down.index, _INT64(tile.queries))
        row = builder.mul(across.index, _INT64(tile.rows))
        queries = _Side(*(builder.gep(pointer, [query]) for pointer in pointers[:4]))
        rows = _Side(*(builder.gep(pointer, [row]) for pointer in pointers[4:8]))
        corner = builder.gep(bounds, [builder.add(builder.mul(query, _INT64(PANEL)), row)])
        bits = [_INT64(0)] * tile.queries
        for (i, j), total in _emit_totals(vectors, terms, n_words, queries, rows).items():
            bias = builder.fadd(vectors.repeat(queries.biases, i), vectors.load(rows.biases, j))
            bound = vectors.at_least_zero(vectors.add_product(bias, total, minus_two))
            for_query = vectors.bits_below(bound, vectors.repeat(queries.limits, i), j)
            for_rows = vectors.bits_below(bound, vectors.load(rows.limits, j), PANEL + j)
            bits[i] = builder.or_(bits[i], builder.or_(for_query, for_rows))
            vectors.store(bound, corner, i * PANEL + j)
        for i, found in enumerate(bits):
            word = vectors.at(builder.gep(hits, [query]), i)
            builder.store(builder.or_(builder.load(word), builder.shl(found, row)), word)


@intrinsic
def compute_bounds(typing_context: Any, terms: Any, n_words: Any, arrays: Any) -> Any:
    """Set ``bounds[i, j]`` to max(0, bias i + bias j − 2 × Σ terms).

    ``arrays`` holds the panel, steps, biases and limits of the queries, the same of the rows, then
    ``bounds`` and ``hits``. A sum of integers is multiplied by both steps. Bit j of ``hits[i]``
    says that the bound is below query i's limit, and bit 32 + j that it is below row j's.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        pointers = [
            context.make_array(array_type)(context, builder, array).data
            for array_type, array in zip(
                arrays, cgutils.unpack_tuple(builder, arguments[2]), strict=True
            )
        ]
        triple, _, features = context.codegen().magic_tuple()
        vectors = _Vectors(builder, choose_tile(triple, features))
        for i in range(QUERY_BLOCK):
            builder.store(_INT64(0), vectors.at(pointers[-1], i))
        for each in _ADDERS:
            with builder.if_then(builder.icmp_signed("==", arguments[0], _INT64(each))):
                _emit_block(vectors, each, arguments[1], pointers)

    return types.void(types.int64, types.int64, arrays), emit


@intrinsic
def lowest_bit(typing_context: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), emit
