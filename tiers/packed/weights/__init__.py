"""Prepacked and block-quantized operands."""
