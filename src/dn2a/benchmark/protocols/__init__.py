"""One file a protocol. Each has a `plan` that lists its jobs."""
