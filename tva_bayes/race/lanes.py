"""`Lanes`, a Numba type for several doubles that go through arithmetic together.

Kernels written with it read like scalar code and run on the processor's vector units. LLVM
splits them into whatever width the machine has.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# Eight lanes need two registers each without AVX-512, and then four are quicker.
WIDTH = 8 if binding.get_host_cpu_features().get("avx512f") else 4

type Lanes = Any
type LaneTable = Any
"""Memory seen as a sequence of `Lanes`. It does not keep its array alive."""

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)
_INDICES = ir.VectorType(_INDEX, WIDTH)


def _new_type(name: str, representation: Any) -> Any:
    numba_type = type(name, (types.Type,), {"__module__": __name__})
    globals()[name] = numba_type  # Numba's cache pickles types by name.
    register_model(numba_type)(
        lambda manager, instance: models.PrimitiveModel(manager, instance, representation)
    )
    return numba_type(name)


_lanes = _new_type("_LanesType", _DOUBLES)
_mask = _new_type("_MaskType", ir.VectorType(ir.IntType(1), WIDTH))
_table = _new_type("_TableType", _DOUBLES.as_pointer())


def _widen(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if not isinstance(value_type, types.Number):
        return value
    number = context.cast(builder, value, value_type, types.float64)
    first = builder.insert_element(_DOUBLES(None), number, _INDEX(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation that hands `emit` its arguments with numbers widened to lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *pair) for pair in pairs))

    return generate


def _define_operator(function: Any, result: Any, emit: Callable[..., Any]) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return result if _lanes in (left, right) else None

    type_callable(function)(lambda _context: result_type)
    for pair in (_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes):
        lower_builtin(function, *pair)(_lowering(emit))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    # "contract" fuses a multiply and an add, which only gains accuracy.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, b, a), b, a)


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define_operator(getattr(operator, _name), _lanes, _arithmetic(_instruction))
    _define_operator(getattr(operator, f"i{_name}"), _lanes, _arithmetic(_instruction))
_define_operator(operator.gt, _mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define_operator(operator.lt, _mask, lambda builder, a, b: builder.fcmp_ordered("<", a, b))

type_callable(operator.neg)(lambda _context: lambda x: _lanes if x == _lanes else None)
lower_builtin(operator.neg, _lanes)(_lowering(lambda builder, x: builder.fneg(x)))


def _function(result: Any, emit: Callable[..., Any]) -> Any:
    """A function on lanes, whose code `emit` writes."""

    def typer(_context: Any, *arguments: Any) -> Any:
        return result(types.StarArgTuple.from_types(arguments)), generate

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        unpacked = cgutils.unpack_tuple(builder, values[0])
        return _lowering(emit)(context, builder, result(*signature.args[0]), unpacked)

    return intrinsic(typer)


def _sum(builder: Any, x: Any) -> Any:
    parts = [builder.extract_element(x, _INDEX(i)) for i in range(WIDTH)]
    while len(parts) > 1:
        parts = [builder.fadd(a, b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _all(builder: Any, mask: Any) -> Any:
    bits = ir.IntType(WIDTH)
    return builder.icmp_unsigned("==", builder.bitcast(mask, bits), bits(-1))


def _bitwise(instruction: str, operand: int) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        bits = builder.bitcast(x, _INTEGERS)
        changed = getattr(builder, instruction)(bits, _INTEGERS([operand] * WIDTH))
        return builder.bitcast(changed, _DOUBLES)

    return _function(_lanes, emit)


splat = _function(_lanes, lambda _builder, x: x)
where = _function(_lanes, lambda builder, mask, a, b: builder.select(mask, a, b))
at_least = _function(_lanes, _pick(">"))  # Both keep a NaN in their first argument.
at_most = _function(_lanes, _pick("<"))
total = _function(types.float64, _sum)
everywhere = _function(types.boolean, _all)
magnitude = _bitwise("and_", 2**63 - 1)
low_bits_to_exponent = _bitwise("shl", 52)
exponent_to_low_bits = _bitwise("lshr", 52)
clear_exponent = _bitwise("and_", 2**52 - 1)
set_exponent_of_one = _bitwise("or_", 1023 << 52)
set_exponent_of_2_to_52 = _bitwise("or_", (1023 + 52) << 52)


def _from_memory(builder: Any, numbers: Sequence[float]) -> list[Any]:
    """Constants from one table. As literals, each would take two more instructions to fetch."""
    name = f"table_{hash(tuple(numbers))}"
    if (table := builder.module.globals.get(name)) is None:
        kind = ir.ArrayType(_DOUBLES, len(numbers))
        table = ir.GlobalVariable(builder.module, kind, name)
        table.initializer = kind([_DOUBLES([float(number)] * WIDTH) for number in numbers])
        # The second word keeps LLVM from turning them back into literals.
        table.linkage = "internal externally_initialized"
    return [builder.load(table.gep([_INDEX(0), _INDEX(i)])) for i in range(len(numbers))]


def polynomial(coefficients: Sequence[float]) -> Any:
    """The function x ↦ Σ coefficients[k]·x^k."""
    add, multiply = _arithmetic("fadd"), _arithmetic("fmul")

    def emit(builder: Any, x: Any) -> Any:
        # Estrin's scheme: a tree of products finishes sooner than a chain.
        terms = _from_memory(builder, coefficients)
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            joined = [add(builder, multiply(builder, high, x), low) for low, high in pairs]
            terms, x = joined + terms[2 * len(joined) :], multiply(builder, x, x)
        return terms[0]

    return _function(_lanes, emit)


def _lane(_context: Any, x: Any, index: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return types.float64(x, types.intp), generate


def _with_lane(_context: Any, x: Any, index: Any, value: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.insert_element(values[0], values[2], values[1])

    return _lanes(x, types.intp, types.float64), generate


def _as_table(_context: Any, doubles: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        data = context.make_array(doubles)(context, builder, values[0]).data
        return builder.gep(builder.bitcast(data, _DOUBLES.as_pointer()), [values[1]])

    return _table(doubles, types.intp), generate


def _shared(_context: Any, indices: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        data = context.make_array(indices)(context, builder, values[0]).data
        vectors = builder.bitcast(data, _INDICES.as_pointer())
        chosen = builder.load(builder.gep(vectors, [values[1]]), align=4)
        first = builder.shuffle_vector(chosen, chosen, _INDICES(None))
        return _all(builder, builder.icmp_unsigned("==", chosen, first))

    return types.boolean(indices, types.intp), generate


shared = intrinsic(_shared)
"""`shared(array, start)`: whether the `start`-th lanes of a contiguous uint32 array are equal."""
lane = intrinsic(_lane)
with_lane = intrinsic(_with_lane)
as_table = intrinsic(_as_table)
"""`as_table(array, start)`: a contiguous array of doubles, from its `start`-th lanes on."""

type_callable(operator.getitem)(lambda _: lambda table, i: _lanes if table == _table else None)
type_callable(operator.setitem)(
    lambda _: lambda table, i, x: types.none if (table, x) == (_table, _lanes) else None
)


def _load(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    return builder.load(builder.gep(values[0], [values[1]]), align=8)


def _store(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    builder.store(values[2], builder.gep(values[0], [values[1]]), align=8)
    return context.get_dummy_value()


lower_builtin(operator.getitem, _table, types.Integer)(_load)
lower_builtin(operator.setitem, _table, types.Integer, _lanes)(_store)
