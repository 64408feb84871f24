"""One handler for each instruction of the version-neutral set."""
