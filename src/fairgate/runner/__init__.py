"""Execute cases on one side, under deadlines and at the suite's concurrency."""
