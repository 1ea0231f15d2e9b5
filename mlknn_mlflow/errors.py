"""The one error that users can mend themselves."""


class InputError(ValueError):
    """Bad data or settings. The message says what is wrong, where, and how to mend it.

    The command line turns it into exit status 2, and the endpoint into HTTP 400.
    """
