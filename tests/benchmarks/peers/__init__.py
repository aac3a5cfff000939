"""The benchmarks' common work, written for each of the other libraries."""
