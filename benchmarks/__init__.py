"""Times each part beside its peer. Run all with `make bench`, or some: `python -m benchmarks capture`."""
