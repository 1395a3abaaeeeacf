"""The mathematics of the race, in NumPy and Numba. Rates are in Hz and times in ms."""
