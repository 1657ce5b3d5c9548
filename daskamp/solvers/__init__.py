"""Each method as steps on blocks of samples, and updates from their sums."""
