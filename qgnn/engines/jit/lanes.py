"""Numba types for SIMD: ``Lanes`` holds one number for each of a few jobs, and ``LanePointer`` indexes them.

The kernels are written once against these, and compile for any width and any type of number.
Spelling out the vectors keeps the code from depending on what LLVM's vectoriser can prove.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from qgnn.engines.jit.compiling import inlined

_FUSE = ("contract",)


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.is_complex = dtype, isinstance(dtype, types.Complex)
        self.reals = width * (2 if self.is_complex else 1)
        self.real = ir.FloatType() if dtype == types.float32 else ir.DoubleType()
        self.llvm = self.real if self.reals == 1 else ir.VectorType(self.real, self.reals)
        super().__init__(f"Lanes({dtype}, {width})")


class LanePointer(types.Type):
    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        self.llvm = lanes.llvm.as_pointer()
        super().__init__(f"{lanes}*")


@register_model(Lanes)
@register_model(LanePointer)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Lanes | LanePointer) -> None:
        super().__init__(manager, numba_type, numba_type.llvm)


@intrinsic
def as_lanes(typing: Any, numbers: Any, width: Any) -> Any:
    """An array's or a pointer's numbers in groups of ``len(width)``; a tuple's length is part of its type."""
    return _cast(numbers, LanePointer(Lanes(numbers.dtype, len(width))), width)


@intrinsic
def as_numbers(typing: Any, memory: Any) -> Any:
    """A pointer to the plain numbers of an array, or of a ``LanePointer``."""
    return _cast(memory, types.CPointer(getattr(memory, "lanes", memory).dtype))


def _cast(memory: Any, pointer: Any, *others: Any) -> tuple:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_array = isinstance(memory, types.Array)
        data = context.make_array(memory)(context, builder, args[0]).data if is_array else args[0]
        return builder.bitcast(data, context.get_value_type(pointer))

    return pointer(memory, *others), emit


@intrinsic
def at(typing: Any, address: Any, dtype: Any) -> Any:
    """The numbers at an address. Plans and templates stay where they are, instead of being copied a batch."""
    pointer = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(types.int64, dtype), emit


@intrinsic
def after(typing: Any, pointer: Any, count: Any) -> Any:
    """The pointer moved on by ``count`` items."""
    return pointer(pointer, types.int64), lambda context, builder, signature, args: builder.gep(
        args[0], args[1:]
    )


@intrinsic
def zero(typing: Any, pointer: Any) -> Any:
    return pointer.lanes(pointer), lambda context, builder, signature, args: pointer.lanes.llvm(None)


@inlined
def clear(memory: Any, count: int) -> None:
    for index in range(count):
        memory[index] = zero(memory)


@intrinsic
def times(typing: Any, number: Any, lanes: Any) -> Any:
    """Every lane times one real number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factor = number = builder.fptrunc(args[0], lanes.real)
        if lanes.reals > 1:
            factor = lanes.llvm(None)
            for place in range(lanes.reals):
                factor = builder.insert_element(factor, number, cgutils.int32_t(place))
        return builder.fmul(factor, args[1], flags=_FUSE)

    return lanes(types.float64, lanes), emit


@intrinsic
def address_at(typing: Any, pointer: Any) -> Any:
    """The int64 that begins here."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(args[0], ir.IntType(64).as_pointer()), align=4)

    return types.int64(pointer), emit


@intrinsic
def call(typing: Any, address: Any, pointers: Any) -> Any:
    """Runs the machine code at an address on a tuple of pointers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)
        return context.get_dummy_value()

    return types.none(types.int64, pointers), emit


@intrinsic
def take_ticket(typing: Any, counter: Any) -> Any:
    """``counter[0]++``, atomically, by which threads share out work."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", data, cgutils.intp_t(1), "monotonic")

    return types.intp(counter), emit


@type_callable(operator.getitem)
def _type_load(typing: Any) -> Callable:
    return lambda pointer, index: pointer.lanes if isinstance(pointer, LanePointer) else None


@type_callable(operator.setitem)
def _type_store(typing: Any) -> Callable:
    return lambda pointer, index, value: types.none if isinstance(pointer, LanePointer) else None


@type_callable(operator.add)
@type_callable(operator.iadd)
@type_callable(operator.sub)
@type_callable(operator.mul)
def _type_arithmetic(typing: Any) -> Callable:
    return lambda left, right: left if isinstance(left, Lanes) and left == right else None


@lower_builtin(operator.getitem, LanePointer, types.Integer)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(builder.gep(args[0], [args[1]]), align=4)


@lower_builtin(operator.setitem, LanePointer, types.Integer, Lanes)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], builder.gep(args[0], [args[1]]), align=4)
    return context.get_dummy_value()


@lower_builtin(operator.add, Lanes, Lanes)
@lower_builtin(operator.iadd, Lanes, Lanes)
def _add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fadd(*args, flags=_FUSE)


@lower_builtin(operator.sub, Lanes, Lanes)
def _subtract(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fsub(*args, flags=_FUSE)


@lower_builtin(operator.mul, Lanes, Lanes)
def _multiply(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    lanes, (left, right) = signature.return_type, args
    if not lanes.is_complex:
        return builder.fmul(left, right, flags=_FUSE)

    def picked(vector: Any, source: Callable[[int], int]) -> Any:
        order = [source(position) for position in range(lanes.reals)]
        return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), lanes.reals)(order))

    # Real and imaginary parts alternate: (a + ib) z = a z + (−b, b) · swapped z.
    signed = builder.fmul(picked(left, lambda k: k | 1), lanes.llvm([-1.0, 1.0] * (lanes.reals // 2)))
    direct = builder.fmul(picked(left, lambda k: k & ~1), right, flags=_FUSE)
    return builder.fadd(
        direct, builder.fmul(signed, picked(right, lambda k: k ^ 1), flags=_FUSE), flags=_FUSE
    )
