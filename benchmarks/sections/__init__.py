"""The sections of the output. Each prints its tables, and returns False if an answer was wrong."""
