"""What the tests of all packages, and the benchmarks, share."""
