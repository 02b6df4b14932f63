"""The operands that are not arrays.

quantized.py        `Quantized`, with a scale for a whole row or column, and `quantize`
block_quantized.py  `BlockQuantized`, with a scale for each block along k
block_layout.py     how its blocks lie in memory
block_readers.py    the blocks of GGUF and of ONNX Runtime
rounding.pyx        the loops that round floats for both
prepacked.py        the base of `Prepacked`
operators.py        ``@`` for all three
pickles.py          what their pickles share
"""
