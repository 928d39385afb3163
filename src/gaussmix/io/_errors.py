"""The error for every fault in a table."""


class TableError(ValueError):
    """A table cannot be read or written; the message is one line, fit to show to a user."""
