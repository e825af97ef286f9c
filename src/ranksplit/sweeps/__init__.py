"""One pass over a block of rows: matrix products and kernel calls."""
