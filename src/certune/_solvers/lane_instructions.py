"""The operations on lanes in LLVM's terms. Kernels name them through lanes.py."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from certune._solvers.lanes import WIDTH

_intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="certune.Lanes")


_LANES = _LanesType()
extending.register_model(_LanesType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _is_doubles(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


def _vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    return [_vector(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True)]


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return (_LANES(array, types.intp), emit) if _is_doubles(array) else None


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _vector(context, builder, signature.args[2], arguments[2])
        builder.store(vector, _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return (types.none(array, types.intp, value), emit) if _is_doubles(array) else None


@_intrinsic
def splat(_: Any, number: Any) -> Any:
    return _LANES(number), lambda *call: _vectors(*call)[0]


@_intrinsic
def if_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where left > right, and `otherwise` in the rest, those with NaN included."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, yes, no = _vectors(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered(">", a, b), yes, no)

    return _LANES(left, right, then, otherwise), emit


@_intrinsic
def root(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), arguments
        )

    return _LANES(_LANES), emit


def _across_lanes(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, step = arguments[0], WIDTH // 2
        while step:
            partners = ir.VectorType(ir.IntType(32), WIDTH)([lane ^ step for lane in range(WIDTH)])
            vector = combine(builder, vector, builder.shuffle_vector(vector, vector, partners))
            step //= 2
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float64(_LANES), emit


@_intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum across the lanes."""
    return _across_lanes(lambda builder, a, b: builder.fadd(a, b))


@_intrinsic
def largest(_: Any, value: Any) -> Any:
    return _across_lanes(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _define(operators: tuple[Any, ...], instruction: str) -> None:
    def typer(_: Any) -> Callable[[Any, Any], Any]:
        def result(left: Any, right: Any) -> Any:
            fits = all(side == _LANES or isinstance(side, types.Number) for side in (left, right))
            return _LANES if fits and _LANES in (left, right) else None

        return result

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(
            *_vectors(context, builder, signature, arguments), flags=["contract"]
        )

    for each in operators:
        extending.type_callable(each)(typer)
        for sides in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
            extending.lower_builtin(each, *sides)(emit)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
