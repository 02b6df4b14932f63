"""From `gemm`'s arguments to a `Problem`, or to an error. No tier checks an argument again."""

include "problem.pxi"
include "quantized_rules.pxi"
include "validator.pxi"
