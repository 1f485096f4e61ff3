"""Vector values for numba kernels.

A vector has a fixed number of lanes, and LLVM lowers it to whatever registers the CPU has, so
one kernel serves AVX-512, AVX2 and NEON. Vectors take `+ - * / & | ^ << >>` and comparisons, with
each other or with scalars, which take the vector's type. These names work only inside a
`lookalike.kernel`. Offsets count elements from the start of a contiguous array, and nothing is
bounds-checked: leave room for a whole vector.
"""

import contextlib
import operator
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

_I8, _I16, _I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)


def _declare_dot_products() -> None:
    """Add Arm's dot products to numba's target, where Linux lists them. LLVM does not look."""
    if platform.machine() == "aarch64" and config.CPU_FEATURES is None:
        with contextlib.suppress(OSError):
            if b"asimddp" in Path("/proc/cpuinfo").read_bytes().split():
                features = binding.get_host_cpu_features()
                features["dotprod"] = True
                config.CPU_FEATURES = features.flatten()


_declare_dot_products()


def target() -> tuple[str, str, str]:
    """Return the system, CPU and features for which numba compiles, which its first use fixed."""
    return cast(tuple[str, str, str], cpu_target.target_context.codegen().magic_tuple())


class Vector(types.Type):  # type: ignore[misc]
    """The numba type of a vector."""

    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _instruction(define: Callable[..., Any]) -> Callable[..., Any]:
    """`define` maps argument types to a signature and a function that emits LLVM code."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(define))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _suffix(vector: Vector) -> str:
    return f"v{vector.lanes}{'f' if _is_float(vector) else 'i'}{vector.element.bitwidth}"


def _is_float(vector: Vector) -> bool:
    return isinstance(vector.element, types.Float)


def _pick(builder: Any, lanes: Any, first: Any, second: Any = None) -> Any:
    lanes = list(lanes)
    order = ir.Constant(ir.VectorType(_I32, len(lanes)), lanes)
    return builder.shuffle_vector(first, first if second is None else second, order)


def _join(builder: Any, parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    first = _join(builder, parts[: len(parts) // 2])
    second = _join(builder, parts[len(parts) // 2 :])
    return _pick(builder, range(2 * first.type.count), first, second)


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    value = context.cast(builder, value, kind, vector.element)
    one = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, _I32(0))
    return _pick(builder, [0] * vector.lanes, one)


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector).as_pointer())


@_instruction
def load(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """load(array, offset, lanes): consecutive elements. `lanes` is a constant."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, vector), align=1)

    return vector(array, offset, lanes), emit


@_instruction
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """store(array, offset, vector): write its bytes to consecutive elements."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector), align=1)

    return types.none(array, offset, vector), emit


@_instruction
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """prefetch(array, offset): start to bring an element into the cache. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, Vector(types.uint8, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(2), _I32(1))

    return types.none(array, offset), emit


@_instruction
def full(typing: Any, lanes: Any, value: Any) -> Any:
    """full(lanes, value): a vector of one value, of the value's type."""
    vector = Vector(types.unliteral(value), lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[1], value, vector)

    return vector(lanes, value), emit


@_instruction
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """convert(vector, np.int32): as `astype`, to or from integers that hold the values."""
    result = Vector(dtype.instance_type, vector.lanes)
    if _is_float(vector):
        name = "fptosi"
    elif _is_float(result):
        name = "sitofp" if vector.element.signed else "uitofp"
    elif result.element.bitwidth < vector.element.bitwidth:
        name = "trunc"
    else:
        name = "sext" if vector.element.signed else "zext"

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, name)(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


@_instruction
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """where(mask, chosen, other): as NumPy's. One of the choices may be a scalar."""
    vector = chosen if isinstance(chosen, Vector) else other

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _spread(context, builder, values[1], chosen, vector)
        return builder.select(values[0], first, _spread(context, builder, values[2], other, vector))

    return vector(mask, chosen, other), emit


def _llvm_function(on_floats: str, on_integers: str = "", *, reduces: bool = False) -> Any:
    def define(typing: Any, vector: Any) -> Any:
        name = f"llvm.{on_floats if _is_float(vector) else on_integers}.{_suffix(vector)}"
        result = vector.element if reduces else vector

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _call(builder, name, context.get_value_type(result), values[0])

        return result(vector), emit

    return _instruction(define)


sqrt = _llvm_function("sqrt")
absolute = _llvm_function("fabs")
largest = _llvm_function("vector.reduce.fmax", "vector.reduce.smax", reduces=True)


@_instruction
def total(typing: Any, vector: Any) -> Any:
    """total(vector): the sum of its lanes, which are a power of two in number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, add = values[0], builder.fadd if _is_float(vector) else builder.add
        while (half := value.type.count // 2) > 0:
            value = add(*(_pick(builder, range(at, at + half), value) for at in (0, half)))
        return builder.extract_element(value, _I32(0))

    return vector.element(vector), emit


@_instruction
def bits(typing: Any, mask: Any) -> Any:
    """bits(mask): a comparison of up to 64 lanes as a uint64, with the first lane lowest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.uint64(mask), emit


@_instruction
def lowest_bit(typing: Any, number: Any) -> Any:
    """lowest_bit(number): the place of the lowest bit that is set in a uint64."""
    return types.int64(number), lambda _, builder, __, values: builder.cttz(
        values[0], cgutils.false_bit
    )


def _define_operator(function: Any, on_floats: str, on_integers: str) -> None:
    compares = on_floats == on_integers

    @_instruction
    def apply(typing: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            a = _spread(context, builder, values[0], left, vector)
            b = _spread(context, builder, values[1], right, vector)
            if _is_float(vector) and compares:
                return builder.fcmp_ordered(on_floats, a, b)
            if _is_float(vector):
                return getattr(builder, on_floats)(a, b, flags=["contract"])
            if not compares:
                return getattr(builder, on_integers)(a, b)
            compare = builder.icmp_signed if vector.element.signed else builder.icmp_unsigned
            return compare(on_integers, a, b)

        return (Vector(types.boolean, vector.lanes) if compares else vector)(left, right), emit

    def implement(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None

    overload(function)(implement)


for _operator in (
    (operator.add, "fadd", "add"),
    (operator.iadd, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", ""),
    (operator.and_, "", "and_"),
    (operator.or_, "", "or_"),
    (operator.xor, "", "xor"),
    (operator.lshift, "", "shl"),
    (operator.rshift, "", "lshr"),
    (operator.lt, "<", "<"),
    (operator.gt, ">", ">"),
):
    _define_operator(*_operator)


RUNS = 4
"""Runs of cells in a tile. With two sums for each, that is enough to fill the pipelines."""


def byte_product_form() -> tuple[str, int]:
    """Return how numba's target CPU best multiplies bytes, and the 32-bit lanes in a run."""
    _, name, listed = target()
    features = set(listed.split(","))
    if "+avx512bw" in features:
        return ("vnni" if "+avx512vnni" in features else "madd"), 16
    if "+avx2" in features:
        return ("vnni" if "+avxvnni" in features else "madd"), 8
    if "+dotprod" in features or name.startswith("apple-m"):
        return "sdot", 4
    return "generic", 4


@_instruction
def run_length(typing: Any) -> Any:
    """run_length(): the cells in one run on this CPU, at most 16."""
    return types.intp(), lambda context, *_: context.get_constant(
        types.intp, byte_product_form()[1]
    )


@_instruction
def no_sums(typing: Any) -> Any:
    """no_sums(): int32 zeros, one for each cell of `RUNS` runs."""
    vector = Vector(types.int32, RUNS * byte_product_form()[1])
    return vector(), lambda context, *_: context.get_value_type(vector)(None)


@_instruction
def load_run(typing: Any, words: Any, offset: Any) -> Any:
    """load_run(words, offset): one run of words, as int32."""
    run = Vector(types.int32, byte_product_form()[1])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, run), align=1)

    return run(words, offset), emit


@_instruction
def slide(typing: Any, runs: Any, run: Any) -> Any:
    """slide(runs, run): drop the first of `RUNS` runs, and put another after the last."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = range(run.lanes, runs.lanes, run.lanes)
        kept = [_pick(builder, range(start, start + run.lanes), values[0]) for start in starts]
        return _join(builder, [*kept, values[1]])

    return runs(runs, run), emit


def _add_products(builder: Any, form: str, sums: Any, words: Any, weights: Any) -> Any:
    """One register's worth of `add_products`."""
    lanes = sums.type.count
    codes, factors = (builder.bitcast(v, ir.VectorType(_I8, 4 * lanes)) for v in (words, weights))
    if form == "vnni":
        # LLVM upgrades this older signature, with words for bytes, where it has the newer one.
        return _call(
            builder, f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", sums.type, sums, words, weights
        )
    if form == "sdot":
        return _call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, codes, factors)
    halves = ir.VectorType(_I16, 2 * lanes)
    if form == "madd":
        if lanes == 16:
            by_bytes, by_halves = "avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"
        else:
            by_bytes, by_halves = "avx2.pmadd.ub.sw", "avx2.pmadd.wd"
        pairs = _call(builder, f"llvm.x86.{by_bytes}", halves, codes, factors)
        ones = halves([1] * 2 * lanes)
        return builder.add(sums, _call(builder, f"llvm.x86.{by_halves}", sums.type, pairs, ones))

    def split(value: Any, kind: Any) -> tuple[Any, Any]:
        """The signed low and high half of each lane."""
        shift = kind([kind.element.width // 2] * kind.count)
        value = builder.bitcast(value, kind)
        return builder.ashr(builder.shl(value, shift), shift), builder.ashr(value, shift)

    products = map(builder.mul, split(codes, halves), split(factors, halves))
    return builder.add(sums, builder.add(*split(builder.add(*products), sums.type)))


@_instruction
def add_products(typing: Any, sums: Any, words: Any, weights: Any) -> Any:
    """add_products(sums, words, weights): add to each sum the dot product of four bytes.

    Each word holds four codes from 0 to 127, and the int32 `weights` four from -127 to 127.
    `sums` and `words` are one run or several, and `weights` a single word or a run.
    Within those ranges no CPU's instruction saturates, so all give the same integers.
    The form "vnni" also takes codes up to 255, and "sdot" and "generic" down to -127.
    """
    form, width = byte_product_form()

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factors = _spread(context, builder, values[2], weights, Vector(types.int32, width))
        parts = []
        for start in range(0, sums.lanes, width):
            part = [_pick(builder, range(start, start + width), value) for value in values[:2]]
            parts.append(_add_products(builder, form, part[0], part[1], factors))
        return _join(builder, parts)

    return sums(sums, words, weights), emit


@_instruction
def count_bits(typing: Any, vector: Any) -> Any:
    """count_bits(vector): how many bits are set in each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"llvm.ctpop.{_suffix(vector)}", values[0].type, values[0])

    return vector(vector), emit


@_instruction
def mask_of(typing: Any, number: Any) -> Any:
    """mask_of(number): the 64 lanes of a comparison, from the uint64 that `bits` makes of it."""
    return Vector(types.boolean, 64)(types.uint64), lambda _, builder, __, values: builder.bitcast(
        values[0], ir.VectorType(ir.IntType(1), 64)
    )


@_instruction
def gather_words(typing: Any, array: Any, offsets: Any) -> Any:
    """gather_words(array, offsets): for each lane, the int32 that starts at that element."""
    result = Vector(types.int32, offsets.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        words = context.get_value_type(result)(ir.Undefined)
        for lane in map(_I32, range(offsets.lanes)):
            address = builder.gep(data, [builder.extract_element(values[1], lane)])
            word = builder.load(builder.bitcast(address, _I32.as_pointer()), align=1)
            words = builder.insert_element(words, word, lane)
        return words

    return result(array, offsets), emit
