"""The errors of this package. Meta rules raise NumPy's own kinds instead."""


class SchemaError(TypeError):
    """A signature is not a valid schema, or the arguments do not fit it."""


class DuplicateNameError(ValueError):
    """A rule or a kernel is already registered under this name."""


class MissingNameError(KeyError):
    """No op, rule, kernel or variable has this name."""

    def __str__(self) -> str:
        # KeyError would print the message as a quoted key.
        return Exception.__str__(self)


class Refused(Exception):
    """A kernel declines its operands, and has changed nothing. See `Effect.EXITS`."""
