"""Times each part beside its peer: `make bench`, or `python -m benchmarks capture` for one."""
