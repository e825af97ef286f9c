"""The elementwise steps, once for Numba and once for the array API."""
