"""Machine code for plain vector arithmetic, made in milliseconds where Numba would take seconds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core.compiler_lock import global_compiler_lock

_INDEX, _FUSE = ir.IntType(64), ("contract",)


class Routine:
    """A function of pointers to vectors, as it is written. None stands for a sum of no terms."""

    def __init__(self, function: ir.Function, vector: ir.Type) -> None:
        self.arguments, self._zero = function.args, vector(None)
        self._builder = ir.IRBuilder(function.append_basic_block())

    def after(self, pointer: Any, count: Any) -> Any:
        return self._builder.gep(pointer, [_INDEX(count) if isinstance(count, int) else count])

    def load(self, pointer: Any, place: int) -> Any:
        return self._builder.load(self.after(pointer, place), align=4)

    def load_index(self, table: Any, place: Any) -> Any:
        """From a table of int32."""
        entry = self.after(self._builder.bitcast(table, ir.IntType(32).as_pointer()), place)
        return self._builder.sext(self._builder.load(entry), _INDEX)

    def store(self, pointer: Any, place: int, value: Any) -> None:
        self._builder.store(value or self._zero, self.after(pointer, place), align=4)

    def add(self, total: Any, first: Any, *factors: Any) -> Any:
        """``total`` plus a product."""
        for factor in factors:
            first = self._builder.fmul(first, factor, flags=_FUSE)
        return self._builder.fadd(total, first, flags=_FUSE) if total else first

    @contextmanager
    def loop(self, count: int, sums: Sequence[int] = ()) -> Iterator[tuple[Any, dict[int, Any]]]:
        """Gives the index, and ``sums`` that start at zero and carry over what the body leaves in them."""
        builder = self._builder
        before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index, carried = builder.phi(_INDEX), {name: builder.phi(self._zero.type) for name in sums}
        yield index, (totals := dict(carried))
        following = builder.add(index, _INDEX(1))
        ends = [(index, following), *zip(carried.values(), totals.values(), strict=True)]
        for variable, value in ends:
            variable.add_incoming(variable.type(None), before)
            variable.add_incoming(value, body)
        builder.cbranch(builder.icmp_signed("<", following, _INDEX(count)), body, after)
        builder.position_at_end(after)

    def end(self) -> None:
        self._builder.ret_void()


class MachineCode:
    """The ``addresses`` of routines, which last as long as this object.

    Args:
        writers: for each routine, a function that writes it and the number of its arguments.
    """

    def __init__(
        self, writers: Sequence[tuple[Callable[[Routine], None], int]], lanes: int, dtype: np.dtype
    ) -> None:
        module = ir.Module()
        vector = ir.VectorType(ir.DoubleType() if dtype == np.float64 else ir.FloatType(), lanes)
        for number, (write, arguments) in enumerate(writers):
            kind = ir.FunctionType(ir.VoidType(), [vector.as_pointer()] * arguments)
            write(routine := Routine(ir.Function(module, kind, f"routine{number}"), vector))
            routine.end()
        with global_compiler_lock:
            machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
                binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), opt=1, jit=True
            )
            self._engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
            self._engine.finalize_object()
            self.addresses = [self._engine.get_function_address(own.name) for own in module.functions]
