"""The error for every fault in a table."""

from gaussmix._files import FileError


class TableError(FileError):
    """A table is faulty. `options` names the arguments with which a caller could get past that."""

    def __init__(self, message: str, options: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.options = options
