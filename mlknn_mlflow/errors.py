"""The one error that users can mend themselves."""

RESUME_NOTE = "The finished trials are kept. To go on, resume run "
"""With the run's id, a note on whatever error stopped a search."""


class InputError(ValueError):
    """Bad data or settings. The message says what is wrong, where, and how to mend it.

    The command line turns it into exit status 2, and the endpoint into HTTP 400.
    """
