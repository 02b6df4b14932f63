"""Products of bools, where a result says whether any pair along k is true.

There are two methods. *Searching* walks along k for each result, and stops at the first true pair.
It needs no preparation, and is best where that pair comes early. *Bit sets* pack each row of b into
bits. A row of the result is then the union of the rows of b that its row of a selects, which takes
64 columns a step, and stops once no more of them can become true.

The values decide which is faster. So we begin by searching, count the steps, and change to bit sets
once they would do the rest for less. `product.pyx` makes that choice.
"""
