"""The error that commands raise for input that they cannot use."""


class InputError(Exception):
    """Bad usage or input. The command line prints the message as one line and exits with 2."""
