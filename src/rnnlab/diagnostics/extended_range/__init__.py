"""Backpropagation with a mantissa and an integer exponent, which neither underflows nor overflows."""
