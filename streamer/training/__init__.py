"""Examples, fitting and promotion. What differs between kinds is in their `TrainingStrategy`."""
