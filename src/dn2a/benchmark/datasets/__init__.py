"""The benchmarks' data sets: where they are published, and how they lie on disk."""
