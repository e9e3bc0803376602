"""The arithmetic: values in, values out. No I/O, clock, database or HTTP."""
