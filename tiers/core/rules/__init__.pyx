"""Which dtypes and shapes can be multiplied, and what they give."""

include "dtypes.pxi"
include "shapes.pxi"
