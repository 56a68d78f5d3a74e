"""The commands. Each module parses its arguments, calls the library and reports."""
