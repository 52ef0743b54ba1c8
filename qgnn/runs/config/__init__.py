"""From files and flags to a ``RunConfig``."""
