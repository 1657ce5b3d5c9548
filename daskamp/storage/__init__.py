"""Reading samples, and writing and reading result stores."""
