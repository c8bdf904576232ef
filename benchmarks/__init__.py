"""Times the hub beside its peers. Run `python -m benchmarks --help`."""
