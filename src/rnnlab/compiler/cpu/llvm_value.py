"""LLVM values, whose methods and operators emit instructions into the function that owns them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from rnnlab.compiler.cpu.llvm_builder import FunctionBuilder

ElementType = Literal["float", "double", "i1", "i8", "i32", "i64", "ptr", "void"]

FLOAT_TYPE_SUFFIXES = {"float": "f32", "double": "f64"}


def format_type(element_type: ElementType, lane_count: int) -> str:
    """Return the LLVM type of a vector or, if `lane_count` is 0, of a scalar."""
    return f"<{lane_count} x {element_type}>" if lane_count else element_type


@dataclass(frozen=True, eq=False)
class Value:
    """A scalar or a vector. A Python number that is combined with it becomes a constant of the same type.

    Attributes:
        function: The function that receives the instructions.
        name: The register name or the constant, as written in LLVM IR.
        element_type: The type of the scalar, or of each lane.
        lane_count: The length of the vector, or 0 for a scalar.
    """

    function: "FunctionBuilder"
    name: str
    element_type: ElementType
    lane_count: int = 0

    @property
    def type(self) -> str:
        """The LLVM type."""
        return format_type(self.element_type, self.lane_count)

    @property
    def is_float(self) -> bool:
        """Whether the elements are floating-point numbers."""
        return self.element_type in FLOAT_TYPE_SUFFIXES

    @property
    def intrinsic_suffix(self) -> str:
        """The type as it appears in the names of overloaded intrinsics, such as "v8f32"."""
        element_suffix = FLOAT_TYPE_SUFFIXES.get(self.element_type, self.element_type)
        return f"v{self.lane_count}{element_suffix}" if self.lane_count else element_suffix

    def __str__(self) -> str:
        """Return the type and the name, as an operand is written."""
        return f"{self.type} {self.name}"

    def coerce(self, other: "Value | float") -> "Value":
        """Return `other` if it is a `Value`, and otherwise a constant of this value's type."""
        if isinstance(other, Value):
            return other
        return self.function.make_constant(other, self.element_type, self.lane_count)

    def apply_binary_operation(self, opcode: str, other: "Value | float") -> "Value":
        """Emit a binary instruction."""
        instruction = f"{opcode} {self}, {self.coerce(other).name}"
        return self.function.emit_pure_instruction(instruction, self.element_type, self.lane_count)

    def _apply_arithmetic(self, float_opcode: str, integer_opcode: str, other: "Value | float") -> "Value":
        # The flag `contract` lets LLVM fuse a multiplication and an addition.
        return self.apply_binary_operation(
            f"{float_opcode} contract" if self.is_float else integer_opcode, other
        )

    def compare(self, float_predicate: str, integer_predicate: str, other: "Value | float") -> "Value":
        """Emit a comparison, with the predicate that applies to this value's type."""
        opcode = f"fcmp {float_predicate}" if self.is_float else f"icmp {integer_predicate}"
        return self.function.emit_pure_instruction(
            f"{opcode} {self}, {self.coerce(other).name}", "i1", self.lane_count
        )

    def is_equal(self, other: "Value | float") -> "Value":
        """Emit `self == other`."""
        return self.compare("oeq", "eq", other)

    def is_not_equal(self, other: "Value | float") -> "Value":
        """Emit `self != other`, which is true for NaN."""
        return self.compare("une", "ne", other)

    def cast(self, opcode: str, element_type: ElementType) -> "Value":
        """Emit a conversion instruction."""
        instruction = f"{opcode} {self} to {format_type(element_type, self.lane_count)}"
        return self.function.emit_pure_instruction(instruction, element_type, self.lane_count)

    def call_intrinsic(self, name: str, *other_operands: "Value | float") -> "Value":
        """Emit a call of `llvm.NAME`, whose operands and result all have this value's type."""
        operands = [self, *map(self.coerce, other_operands)]
        intrinsic_name = f"llvm.{name}.{self.intrinsic_suffix}"
        return self.function.emit_call(intrinsic_name, operands, self.element_type, self.lane_count)

    def select(self, on_true: "Value | float", on_false: "Value | float") -> "Value":
        """Emit a selection with this value as the condition. At least one case must be a `Value`."""
        typed_case = on_true if isinstance(on_true, Value) else on_false
        assert isinstance(typed_case, Value)
        instruction = f"select {self}, {typed_case.coerce(on_true)}, {typed_case.coerce(on_false)}"
        return self.function.emit_pure_instruction(
            instruction, typed_case.element_type, typed_case.lane_count
        )

    def splat(self, lane_count: int) -> "Value":
        """Emit a vector that holds this scalar in every lane."""
        instruction = f"insertelement <1 x {self.element_type}> poison, {self}, i32 0"
        return self.function.emit_pure_instruction(instruction, self.element_type, 1).shuffle(
            [0] * lane_count
        )

    def shuffle(self, lanes: Sequence[int], other: "Value | None" = None) -> "Value":
        """Emit the given lanes of the concatenation of this vector and `other`, which defaults to this vector."""
        second_vector = self if other is None else other
        mask = ", ".join(f"i32 {lane}" for lane in lanes)
        instruction = f"shufflevector {self}, {second_vector}, <{len(lanes)} x i32> <{mask}>"
        return self.function.emit_pure_instruction(instruction, self.element_type, len(lanes))

    def add_offset(self, byte_offset: "Value | int") -> "Value":
        """Emit this pointer plus `byte_offset`."""
        return self.function.emit_pure_instruction(
            f"getelementptr i8, {self}, {self.function.make_index(byte_offset)}", "ptr"
        )

    def load(self, element_type: ElementType, lane_count: int = 0) -> "Value":
        """Emit an unaligned load from this pointer."""
        instruction = f"load {format_type(element_type, lane_count)}, {self}, align 1"
        return self.function.emit_instruction(instruction, element_type, lane_count)

    def store(self, value: "Value") -> None:
        """Emit an unaligned store to this pointer."""
        self.function.emit_statement(f"store {value}, {self}, align 1")

    def prefetch(self) -> None:
        """Emit a prefetch from this pointer into the L2 cache."""
        read_access = self.function.make_constant(0, "i32")
        locality = self.function.make_constant(2, "i32")
        data_cache = self.function.make_constant(1, "i32")
        self.function.emit_call("llvm.prefetch.p0", [self, read_access, locality, data_cache])

    def fetch_add(self, increment: "Value | int") -> "Value":
        """Emit an atomic addition to the i64 at this pointer, and return its previous value."""
        instruction = f"atomicrmw add {self}, {self.function.make_index(increment)} seq_cst"
        return self.function.emit_instruction(instruction, "i64")

    def __add__(self, other: "Value | float") -> "Value":
        """Emit an addition."""
        return self._apply_arithmetic("fadd", "add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        """Emit a subtraction."""
        return self._apply_arithmetic("fsub", "sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        """Emit a multiplication."""
        return self._apply_arithmetic("fmul", "mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        """Emit a division, which truncates for integers."""
        return self._apply_arithmetic("fdiv", "sdiv", other)

    def __mod__(self, other: "Value | float") -> "Value":
        """Emit a remainder, which has the sign of this value."""
        return self._apply_arithmetic("frem", "srem", other)

    def __and__(self, other: "Value | int") -> "Value":
        """Emit a bitwise AND."""
        return self.apply_binary_operation("and", other)

    def __or__(self, other: "Value | int") -> "Value":
        """Emit a bitwise OR."""
        return self.apply_binary_operation("or", other)

    def __xor__(self, other: "Value | int") -> "Value":
        """Emit a bitwise XOR."""
        return self.apply_binary_operation("xor", other)

    def __lshift__(self, bit_count: int) -> "Value":
        """Emit a left shift."""
        return self.apply_binary_operation("shl", bit_count)

    def __rshift__(self, bit_count: int) -> "Value":
        """Emit an arithmetic right shift."""
        return self.apply_binary_operation("ashr", bit_count)

    def __lt__(self, other: "Value | float") -> "Value":
        """Emit `self < other`. Booleans compare as unsigned."""
        return self.compare("olt", "ult" if self.element_type == "i1" else "slt", other)

    def __le__(self, other: "Value | float") -> "Value":
        """Emit `self <= other`."""
        return self.compare("ole", "ule" if self.element_type == "i1" else "sle", other)

    def __gt__(self, other: "Value | float") -> "Value":
        """Emit `other < self`."""
        return self.coerce(other) < self

    def __ge__(self, other: "Value | float") -> "Value":
        """Emit `self >= other`."""
        return self.compare("oge", "uge" if self.element_type == "i1" else "sge", other)

    def __neg__(self) -> "Value":
        """Emit a negation."""
        if self.is_float:
            return self.function.emit_pure_instruction(f"fneg {self}", self.element_type, self.lane_count)
        return self.coerce(0) - self
