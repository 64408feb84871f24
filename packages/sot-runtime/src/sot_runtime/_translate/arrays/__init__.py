"""Rules for NumPy's arrays, scalars and functions."""
