"""The loggers, which are silent until `SOT_LOG` or the program sets their level."""

import logging

_parent = logging.getLogger("sot_runtime")
if _parent.level == logging.NOTSET:
    _parent.setLevel(logging.WARNING)  # a root logger at DEBUG must not switch the IR on

_NAMES = ("breaks", "recompiles", "ir", "timings", "transfers")
TOPICS = {name: _parent.getChild(name) for name in _NAMES}


def configure(setting: str) -> None:
    """Switch on the topics that `SOT_LOG` lists."""
    names = set(setting.lower().replace(",", " ").split()) - {"0"}
    if names - {*TOPICS, "all", "1"}:
        raise ValueError(f"SOT_LOG must be all, or a list of {', '.join(TOPICS)}, not {setting!r}")
    for name in TOPICS if names & {"all", "1"} else names:
        TOPICS[name].setLevel(logging.INFO)
    if names and not _parent.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("[%(name)s] %(message)s"))
        handler.addFilter(lambda record: not logging.root.handlers)  # once it has some, they print
        _parent.addHandler(handler)


def wants(topic: str) -> bool:
    return TOPICS[topic].isEnabledFor(logging.INFO)
