"""The inputs of the views, and the conversion of the arguments of `plot` to them."""
