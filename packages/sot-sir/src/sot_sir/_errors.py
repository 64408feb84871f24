class IRError(ValueError):
    """An IR is malformed. The message names the rule that it breaks, and where."""


class ParseError(IRError):
    """Text is not a printed IR. The message names the line."""
