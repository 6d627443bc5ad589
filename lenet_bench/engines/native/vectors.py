"""Raw pointers and explicit vectors of 8 or 16 floats for Numba.

LLVM maps a vector onto whatever units the processor has. Nothing is compiled with fast-math:
every sum is taken in the order written, which is what makes a run repeat bit for bit.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
LINE = 16
"""Floats in a cache line. Every array starts on one and owns its last, so that a kernel that treats
all floats alike may go line by line."""

Vector = Any

_ROLLED = ("noinline", "optsize")
FLOAT = ir.FloatType()
INT, LONG = ir.IntType(32), ir.IntType(64)


def padded(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


def kernel(function: Callable[..., Any], inline: bool = False) -> Any:
    """Compile a function that only other compiled functions call."""
    bare = dict(no_cpython_wrapper=True, no_cfunc_wrapper=True)
    return njit(error_model="numpy", forceinline=inline, **bare)(function)


inlined = partial(kernel, inline=True)


@intrinsic
def keep_loops_rolled(_: Any) -> Any:
    """For the kernel that calls this. LLVM would unroll eightfold, at a cost to short loops."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.function.attributes.update(_ROLLED)

    return types.void(), generate


def one_of(emitters: Sequence[Callable[..., None]]) -> Any:
    """A compiled `f(n, arguments)` that runs what `emitters[n](builder, *arguments)` writes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        choice, arguments = values[0], cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in arguments])
        done = builder.append_basic_block("done")
        switch = builder.switch(choice, done)
        for number, emit in enumerate(emitters):
            function = ir.Function(builder.module, kind, builder.module.get_unique_name("variant"))
            function.linkage = "internal"
            function.attributes.update(_ROLLED)
            inner = ir.IRBuilder(function.append_basic_block())
            emit(inner, *function.args)
            inner.ret_void()
            case = builder.append_basic_block("case")
            switch.add_case(choice.type(number), case)
            builder.position_at_end(case)
            builder.call(function, arguments)
            builder.branch(done)
        builder.position_at_end(done)

    return intrinsic(lambda _, n, arguments: (types.void(types.int64, arguments), generate))


class _VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"vector{lanes}")
        self.lanes = lanes


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(FLOAT, numba_type.lanes))


def emit_moved(builder: Any, pointer: Any, *offsets: Any) -> Any:
    for offset in offsets:
        pointer = builder.gep(pointer, [LONG(offset) if isinstance(offset, int) else offset])
    return pointer


def emit_integer(builder: Any, pointer: Any) -> Any:
    return builder.sext(builder.load(pointer), LONG)


def emit_load(builder: Any, pointer: Any, lanes: int = LANES) -> Any:
    kind = ir.VectorType(FLOAT, lanes)
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=4, typ=kind)


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=4)


def emit_prefetch(builder: Any, pointer: Any) -> None:
    """Ask for a cache line. It is a hint and no access, so any address will do."""
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    _emit_builtin(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT(0), INT(2), INT(1))


def emit_shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT, len(lanes)), lanes))


def emit_splat(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    one = builder.insert_element(ir.VectorType(FLOAT, lanes)(ir.Undefined), scalar, INT(0))
    return emit_shuffle(builder, one, one, [0] * lanes)


def emit_call(builder: Any, name: str, *values: Any) -> Any:
    """Call one of LLVM's lane-wise functions."""
    kind = values[0].type
    return _emit_builtin(builder, f"llvm.{name}.v{kind.count}f32", kind, *values)


def _emit_builtin(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _vector_among(*kinds: Any) -> _VectorType | None:
    return next((kind for kind in kinds if isinstance(kind, _VectorType)), None)


def _lanewise(emit: Callable[..., Any], *operands: Any, lanes: int = LANES) -> tuple[Any, Any]:
    """The signature and code of a vector operation whose operands may also be scalars."""
    vector = _vector_among(*operands) or _VectorType(lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if kind == vector
            else emit_splat(
                builder, context.cast(builder, value, kind, types.float32), vector.lanes
            )
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return vector(*operands), generate


@intrinsic
def splat(_: Any, x: Any) -> Any:
    return _lanewise(lambda builder, x: x, x)


@intrinsic
def splat_line(_: Any, x: Any) -> Any:
    return _lanewise(lambda builder, x: x, x, lanes=LINE)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c."""
    return _lanewise(lambda builder, *abc: emit_call(builder, "fmuladd", *abc), a, b, c)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return _lanewise(lambda builder, x: emit_call(builder, "sqrt", x), x)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b. A NaN in either takes `otherwise`."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return _lanewise(emit, a, b, then, otherwise)


@intrinsic
def power_of_two(_: Any, n: Any) -> Any:
    """2ⁿ, for whole numbers from −126 to 127."""

    def emit(builder: Any, n: Any) -> Any:
        whole = ir.VectorType(INT, n.type.count)
        exponent = builder.add(builder.fptosi(n, whole), whole([127] * whole.count))
        return builder.bitcast(builder.shl(exponent, whole([23] * whole.count)), n.type)

    return _lanewise(emit, n)


@intrinsic
def integer_bits(_: Any, x: Any) -> Any:
    """Whole numbers as 32-bit integers, to be stored and then read through `as_integers`."""

    def emit(builder: Any, x: Any) -> Any:
        return builder.bitcast(builder.fptosi(x, ir.VectorType(INT, x.type.count)), x.type)

    return _lanewise(emit, x)


def _define_operator(python_operator: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b), a, b)

    @overload(python_operator)
    def _on_vectors(a, b):  # type: ignore[no-untyped-def]  # Numba matches the lambda's signature
        return (lambda a, b: apply(a, b)) if _vector_among(a, b) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the lanes, by halves."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (x,) = values
        while (half := x.type.count // 2) > 0:
            low, high = (emit_shuffle(builder, x, x, [*range(i, i + half)]) for i in (0, half))
            x = builder.fadd(low, high)
        return builder.extract_element(x, INT(0))

    return types.float32(x), generate


@intrinsic
def lanes_other_than(_: Any, x: Any, value: Any) -> Any:
    """A number with one bit for each lane, which is set unless the lane holds `value`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        differs = builder.fcmp_unordered("!=", values[0], emit_splat(builder, values[1], x.lanes))
        return builder.zext(builder.bitcast(differs, ir.IntType(x.lanes)), LONG)

    return types.int64(x, types.float32), generate


@intrinsic
def start_of(_: Any, array: Any) -> Any:
    """A pointer to an array's first element. Unlike an array, it costs nothing to pass on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def at(_: Any, pointer: Any, offset: Any) -> Any:
    """The pointer `offset` elements further on."""
    return pointer(pointer, types.int64), lambda _, builder, __, v: builder.gep(v[0], [v[1]])


def _pointer_cast(element: Any, emitted: Any) -> Any:
    @intrinsic
    def cast(_: Any, pointer: Any) -> Any:
        signature = types.CPointer(element)(pointer)
        return signature, lambda _, builder, __, v: builder.bitcast(v[0], emitted.as_pointer())

    return cast


as_integers, as_floats = _pointer_cast(types.int32, INT), _pointer_cast(types.float32, FLOAT)


def _loader(lanes: int) -> Any:
    @intrinsic
    def load(_: Any, pointer: Any, offset: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit_load(builder, builder.gep(values[0], [values[1]]), lanes)

        return _VectorType(lanes)(pointer, types.int64), generate

    return load


load, load_line = _loader(LANES), _loader(LINE)


@intrinsic
def store(_: Any, pointer: Any, offset: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_store(builder, builder.gep(values[0], [values[1]]), values[2])

    return types.void(pointer, types.int64, x), generate


@intrinsic
def transpose_block(_: Any, to: Any, to_pitch: Any, source: Any, source_pitch: Any) -> Any:
    """Transpose 8×8 floats, by swapping off-diagonal blocks of side 1, 2 and 4."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def row(pointer: Any, pitch: Any, i: int) -> Any:
            return builder.gep(pointer, [builder.mul(pitch, pitch.type(i))])

        rows = [emit_load(builder, row(values[2], values[3], i)) for i in range(LANES)]
        for bit in (1, 2, 4):
            low = [LANES + j - bit if j & bit else j for j in range(LANES)]
            high = [j + bit for j in low]
            rows = [
                emit_shuffle(builder, rows[i & ~bit], rows[i | bit], high if i & bit else low)
                for i in range(LANES)
            ]
        for i, value in enumerate(rows):
            emit_store(builder, row(values[0], values[1], i), value)

    return types.void(to, types.int64, source, types.int64), generate


ARCHITECTURE, _, FEATURES = cpu_target.target_context.codegen().magic_tuple()
ARM = ARCHITECTURE.startswith(("aarch64", "arm64"))

FLUSH_DENORMALS = 1 << 24 if ARM else 0x9FC0
"""The usual control word, plus ARM's flush-to-zero, or x86's and its denormals-are-zero."""


@intrinsic
def swap_float_mode(_: Any, mode: Any) -> Any:
    """Set the floating-point control word and return the old one, on x86 and ARM.

    An optimizer's moments decay into denormals behind a dead ReLU, and those can be slow.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        call = partial(_emit_builtin, builder)
        if ARM:
            old = call("llvm.aarch64.get.fpcr", LONG)
            call("llvm.aarch64.set.fpcr", ir.VoidType(), values[0])
            return old
        if not ARCHITECTURE.startswith("x86_64"):
            return values[0]
        new = cgutils.alloca_once_value(builder, builder.trunc(values[0], INT))
        old = cgutils.alloca_once(builder, INT)
        for name, word in (("llvm.x86.sse.stmxcsr", old), ("llvm.x86.sse.ldmxcsr", new)):
            call(name, ir.VoidType(), builder.bitcast(word, cgutils.voidptr_t))
        return emit_integer(builder, old)

    return types.int64(types.int64), generate
