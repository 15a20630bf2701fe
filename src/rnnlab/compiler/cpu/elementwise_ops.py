"""Vector implementations of JAX's elementwise primitives. NaN and infinity propagate as they do in XLA."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence

from numpy.polynomial import Chebyshev, Polynomial

from rnnlab.compiler.cpu.llvm_value import ElementType, Value
from rnnlab.compiler.ir import DType

ELEMENT_TYPES: Mapping[DType, ElementType] = {"float32": "float", "int32": "i32", "bool": "i1"}

MANTISSA_BITS = 23
EXPONENT_BIAS = 127
SQRT_HALF_BITS = 0x3F3504F3
LN2_HIGH = 355 / 512  # has so few bits that its product with an exponent is exact
LN2_LOW = math.log(2) - LN2_HIGH
# Adding this to a float leaves the nearest integer, plus the exponent bias, in the lowest bits of the sum.
ROUNDING_OFFSET = 1.5 * 2**MANTISSA_BITS + EXPONENT_BIAS
MAX_EXP_ARGUMENT = 88  # up to this, the power of two in `_emit_exp_factors` is finite

# (eʳ - 1 - r) / r² for |r| ≤ ln 2 / 2: its Taylor series, reduced to degree 4 by Chebyshev economization.
_EXP_TAIL_SERIES = Polynomial([1 / math.factorial(n) for n in range(2, 12)]).convert([-0.35, 0.35], Chebyshev)
EXP_TAIL_COEFFICIENTS = list(map(float, _EXP_TAIL_SERIES.truncate(5).convert(kind=Polynomial)))
ATANH_TAIL_COEFFICIENTS = [2 / 3, 2 / 5, 2 / 7, 2 / 9]


def _emit_fma(a: Value, b: Value | float, c: Value | float) -> Value:
    return a.call_intrinsic("fmuladd", b, c)


def _emit_reciprocal(x: Value) -> Value:
    return x.coerce(1) / x


def _emit_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.coerce(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _emit_fma(total, x, coefficient)
    return total


def _emit_exp_factors(x: Value) -> tuple[Value, Value]:
    """Return `(scale, p)` with eˣ = scale (1 + p), for x ≤ 88. Where eˣ would be denormal, `scale` is 0."""
    x = (x < -MAX_EXP_ARGUMENT).select(-MAX_EXP_ARGUMENT, x)
    offset_exponent = _emit_fma(x, 1 / math.log(2), ROUNDING_OFFSET)
    exponent = offset_exponent - ROUNDING_OFFSET
    r = _emit_fma(exponent, -LN2_LOW, _emit_fma(exponent, -LN2_HIGH, x))
    scale = (offset_exponent.cast("bitcast", "i32") << MANTISSA_BITS).cast("bitcast", "float")
    return scale, _emit_fma(r * r, _emit_polynomial(r, EXP_TAIL_COEFFICIENTS), r)


def emit_bounded_exp(x: Value) -> Value:
    """Emit eˣ for x ≤ 88, which needs no overflow handling."""
    scale, p = _emit_exp_factors(x)
    return _emit_fma(scale, p, scale)


def _emit_bounded_expm1(x: Value) -> Value:
    scale, p = _emit_exp_factors(x)
    return _emit_fma(scale, p, scale - 1)


def _emit_exp(x: Value) -> Value:
    # Above the bound, compute e · eˣ⁻¹, which overflows to infinity where eˣ does.
    is_large = x > MAX_EXP_ARGUMENT
    reduced_argument = (x > MAX_EXP_ARGUMENT + 1).select(MAX_EXP_ARGUMENT, x - 1)
    result = emit_bounded_exp(is_large.select(reduced_argument, x))
    return is_large.select(result * math.e, result)


def _emit_expm1(x: Value) -> Value:
    return (x > 20).select(_emit_exp(x), _emit_bounded_expm1(x))


def _emit_logistic(x: Value) -> Value:
    exponential = emit_bounded_exp(-_emit_abs(x))
    logistic_of_abs = _emit_reciprocal(x.coerce(1) + exponential)
    return (x < 0).select(exponential * logistic_of_abs, logistic_of_abs)


def _emit_tanh(x: Value) -> Value:
    # These instructions match the derivative of `activations.tanh`, so the two share an exponential and a division.
    argument = -_emit_abs(x.coerce(2) * x)
    reciprocal = _emit_reciprocal(x.coerce(1) + emit_bounded_exp(argument))
    return (_emit_bounded_expm1(argument) * reciprocal).call_intrinsic("copysign", x)


def _emit_log(x: Value) -> Value:
    bits = x.cast("bitcast", "i32")
    exponent = (bits - SQRT_HALF_BITS) >> MANTISSA_BITS  # leaves a mantissa 1 + f between √½ and √2
    f = (bits - (exponent << MANTISSA_BITS)).cast("bitcast", "float") - 1
    s = f / (f + 2)
    float_exponent = exponent.cast("sitofp", "float")
    # log(1 + f) = 2 atanh s = f - s (f - tail)
    tail = s * s * _emit_polynomial(s * s, ATANH_TAIL_COEFFICIENTS)
    log_mantissa = _emit_fma(s, tail - f, f)
    result = _emit_fma(float_exponent, LN2_HIGH, _emit_fma(float_exponent, LN2_LOW, log_mantissa))

    is_positive = x > 0
    positive_result = (x < math.inf).select(result, x)
    nonpositive_result = x.is_equal(0).select(-math.inf, x.coerce(math.nan))
    return is_positive.select(positive_result, nonpositive_result)


def _emit_log1p(x: Value) -> Value:
    u = x + 1
    is_identity = u.is_equal(1) | u.is_equal(math.inf)
    return is_identity.select(x, _emit_log(u) * (x / (u - 1)))  # the quotient corrects the rounding of u


def _emit_abs(x: Value) -> Value:
    return x.call_intrinsic("fabs") if x.is_float else (x < 0).select(-x, x)


def _emit_sign(x: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(-1, x))


def _emit_max(a: Value, b: Value) -> Value:
    is_nan = a.is_not_equal(a)
    return is_nan.select(a, (a > b).select(a, b))


def _emit_min(a: Value, b: Value) -> Value:
    is_nan = a.is_not_equal(a)
    return is_nan.select(a, (a < b).select(a, b))


def _emit_div(a: Value, b: Value) -> Value:
    if a.is_float:
        return a / b
    # Double-precision division is exact for 32-bit integers and, unlike integer division, has vector instructions.
    quotient = a.cast("sitofp", "double") / b.cast("sitofp", "double")
    return b.is_equal(0).select(-1, b.is_equal(-1).select(-a, quotient.cast("fptosi", "i32")))


def _emit_rem(a: Value, b: Value) -> Value:
    return a % b if a.is_float else a - _emit_div(a, b) * b


def emit_conversion(x: Value, element_type: ElementType) -> Value:
    """Emit a conversion between two of `ELEMENT_TYPES`, or from a byte to a boolean."""
    if x.element_type == element_type:
        return x
    if element_type == "i1":
        return x.is_not_equal(0)
    if x.is_float:
        intrinsic_name = f"llvm.fptosi.sat.v{x.lane_count}i32.{x.intrinsic_suffix}"
        return x.function.emit_call(intrinsic_name, [x], element_type, x.lane_count)
    if element_type == "i32":
        return x.cast("zext", element_type)
    return x.cast("uitofp" if x.element_type == "i1" else "sitofp", element_type)


# The keys are the names of JAX primitives.
EMITTERS: Mapping[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _emit_div,
    "rem": _emit_rem,
    "neg": operator.neg,
    "abs": _emit_abs,
    "sign": _emit_sign,
    "max": _emit_max,
    "min": _emit_min,
    "clamp": lambda low, x, high: _emit_min(_emit_max(x, low), high),
    "floor": lambda x: x.call_intrinsic("floor"),
    "ceil": lambda x: x.call_intrinsic("ceil"),
    "sqrt": lambda x: x.call_intrinsic("sqrt"),
    "rsqrt": lambda x: _emit_reciprocal(x.call_intrinsic("sqrt")),
    "exp": _emit_exp,
    "expm1": _emit_expm1,
    "log": _emit_log,
    "log1p": _emit_log1p,
    "logistic": _emit_logistic,
    "tanh": _emit_tanh,
    "is_finite": lambda x: _emit_abs(x) < math.inf,
    "eq": Value.is_equal,
    "ne": Value.is_not_equal,
    "lt": operator.lt,
    "gt": operator.gt,
    "le": operator.le,
    "ge": operator.ge,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": lambda x: x ^ -1,
    "select_n": lambda predicate, on_false, on_true: emit_conversion(predicate, "i1").select(
        on_true, on_false
    ),
    "convert_element_type": emit_conversion,
}
