"""Pure rules: records in, a Fleet out. No I/O, and time is an argument."""
