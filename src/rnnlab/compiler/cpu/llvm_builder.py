"""Builders for functions and modules in LLVM IR's text format."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from rnnlab.compiler.cpu.llvm_value import FLOAT_TYPE_SUFFIXES, ElementType, Value, format_type

INTRINSIC_PREFIX = "llvm."


class FunctionBuilder:
    """The parameters and body of one function. Within a basic block, each pure instruction is emitted once."""

    def __init__(self, module: "ModuleBuilder") -> None:
        """Start a function of `module` that has no parameters and an empty entry block."""
        self.module = module
        self.parameters: list[Value] = []
        self.lines = ["entry:"]
        self._current_block = "entry"
        self._pure_results: dict[str, Value] = {}

    def add_parameter(self, element_type: ElementType) -> Value:
        """Append a scalar parameter to the function's signature."""
        parameter = Value(self, f"%p{len(self.parameters)}", element_type)
        self.parameters.append(parameter)
        return parameter

    def make_constant(self, number: float, element_type: ElementType, lane_count: int = 0) -> Value:
        """Return a scalar constant, or a vector with `number` in every lane."""
        if element_type in FLOAT_TYPE_SUFFIXES:
            # LLVM IR writes a float constant with the bit pattern of a double.
            literal = "0x" + struct.pack(">d", np.float32(number)).hex()
        else:
            literal = str(int(number))
        name = f"splat ({element_type} {literal})" if lane_count else literal
        return Value(self, name, element_type, lane_count)

    def make_index(self, number: Value | int) -> Value:
        """Return `number` if it is a `Value`, and otherwise an i64 constant."""
        return number if isinstance(number, Value) else self.make_constant(number, "i64")

    def make_pointer(self, name: str) -> Value:
        """Return a constant pointer: "null", or "@" followed by the name of a global symbol."""
        return Value(self, name, "ptr")

    def emit_statement(self, instruction: str) -> None:
        """Emit an instruction that has no result."""
        self.lines.append(instruction)

    def emit_instruction(self, instruction: str, element_type: ElementType, lane_count: int = 0) -> Value:
        """Emit an instruction, and return its result."""
        result = Value(self, f"%v{len(self.lines)}", element_type, lane_count)
        self.lines.append(f"{result.name} = {instruction}")
        return result

    def emit_pure_instruction(
        self, instruction: str, element_type: ElementType, lane_count: int = 0
    ) -> Value:
        """Emit an instruction without side effects, unless the current basic block already has it."""
        if instruction not in self._pure_results:
            self._pure_results[instruction] = self.emit_instruction(instruction, element_type, lane_count)
        return self._pure_results[instruction]

    def emit_call(
        self, name: str, arguments: Sequence[Value], element_type: ElementType = "void", lane_count: int = 0
    ) -> Value:
        """Emit a call of a function or an intrinsic. An intrinsic that returns a value is treated as pure."""
        result_type = format_type(element_type, lane_count)
        is_intrinsic = name.startswith(INTRINSIC_PREFIX)
        if is_intrinsic:
            parameter_types = ", ".join(argument.type for argument in arguments)
            self.module.add_declaration(f"declare {result_type} @{name}({parameter_types})")
        instruction = f"call {result_type} @{name}({', '.join(map(str, arguments))})"
        if element_type == "void":
            self.emit_statement(instruction)
            return Value(self, "", "void")
        if is_intrinsic:
            return self.emit_pure_instruction(instruction, element_type, lane_count)
        return self.emit_instruction(instruction, element_type, lane_count)

    def emit_loop(self, iteration_count: Value | int, emit_body: Callable[[Value], object]) -> None:
        """Emit `for index in range(iteration_count): emit_body(index)`. The count must be at least 1."""

        def emit_iteration(index: Value, carries: list[Value]) -> list[Value]:
            emit_body(index)
            return carries

        self.emit_loop_with_carries(iteration_count, emit_iteration, [])

    def emit_loop_with_carries(
        self,
        iteration_count: Value | int,
        emit_body: Callable[[Value, list[Value]], list[Value]],
        initial_carries: list[Value],
    ) -> list[Value]:
        """Emit a loop of `carries = emit_body(index, carries)`, with at least 1 iteration, and return the carries."""
        if isinstance(iteration_count, int) and iteration_count == 1:
            return emit_body(self.make_index(0), initial_carries)
        preheader = self._current_block
        label = f"loop{len(self.lines)}"
        self._start_block(label, terminator=f"br label %{label}")

        # The phi instructions are completed below, when the values on the back edge are known.
        first_phi_line = len(self.lines)
        initial_values = [self.make_index(0), *initial_carries]
        phis = [self.emit_instruction("", value.element_type, value.lane_count) for value in initial_values]
        index, *carries = phis
        next_carries = emit_body(index, carries)
        next_index = index + 1
        incoming_values = zip(initial_values, [next_index, *next_carries], strict=True)
        for line_number, (initial_value, next_value) in enumerate(incoming_values, start=first_phi_line):
            entry_edge = f"[{initial_value.name}, %{preheader}]"
            back_edge = f"[{next_value.name}, %{self._current_block}]"
            self.lines[line_number] += f"phi {initial_value.type} {entry_edge}, {back_edge}"
        loop_condition = next_index < self.make_index(iteration_count)
        self._start_block(
            f"{label}.end", terminator=f"br {loop_condition}, label %{label}, label %{label}.end"
        )
        return next_carries

    @contextmanager
    def emit_if(self, condition: Value) -> Iterator[None]:
        """Make the instructions emitted inside the `with` block conditional on `condition`."""
        label = f"when{len(self.lines)}"
        self._start_block(label, terminator=f"br {condition}, label %{label}, label %{label}.end")
        yield
        self._start_block(f"{label}.end", terminator=f"br label %{label}.end")

    def _start_block(self, label: str, terminator: str) -> None:
        """End the current basic block with `terminator`, and start the block `label`."""
        self.lines += [terminator, f"{label}:"]
        self._current_block = label
        self._pure_results = {}


class ModuleBuilder:
    """The declarations and function definitions of one module."""

    def __init__(self) -> None:
        """Start an empty module."""
        self._declarations: list[str] = []
        self._function_names: dict[tuple[str, str], str] = {}  # (return type, parameters and body) -> name

    def add_declaration(self, declaration: str) -> None:
        """Add the declaration of an external symbol, unless the module already has it."""
        if declaration not in self._declarations:
            self._declarations.append(declaration)

    def define_function(
        self, function: FunctionBuilder, name_prefix: str, return_value: Value | None = None
    ) -> str:
        """Add `function` to the module and return its name. Identical functions share one definition."""
        return_type = "void" if return_value is None else return_value.type
        return_instruction = "ret void" if return_value is None else f"ret {return_value}"
        header = f"({', '.join(map(str, function.parameters))}) nounwind {{"
        text = "\n".join([header, *function.lines, return_instruction, "}"])
        return self._function_names.setdefault(
            (return_type, text), f"{name_prefix}{len(self._function_names)}"
        )

    def __str__(self) -> str:
        """Return the module as LLVM IR."""
        definitions = [
            f"define {return_type} @{name}{text}"
            for (return_type, text), name in self._function_names.items()
        ]
        return "\n".join([*self._declarations, *definitions])
