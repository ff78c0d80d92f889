"""Services, data and independent readers, shared by the black-box tests and the benchmarks."""
