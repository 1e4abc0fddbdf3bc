"""Errors that reach the user as one sentence: what was wrong, where, and what to do."""


class CpsnetError(Exception):
    """A fault that the user can fix. Commands print it without a traceback."""


class InputError(CpsnetError):
    """A file, or a setting, cannot be used."""


class ServerError(CpsnetError):
    """Kafka or the search server is unreachable, or refuses us."""


class MessageError(CpsnetError):
    """A topic message cannot be read. Services count it, set it aside and go on."""
