"""File formats, each through its own library. A reader takes a path and a name within the file."""
