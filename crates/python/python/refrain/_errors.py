"""What the applications raise, and what they warn with."""


class Error(Exception):
    """Any failure of an application."""

    __module__ = "refrain"


class SettingsError(Error, ValueError):
    """A keyword is out of range, or does not go with another."""

    __module__ = "refrain"


class DataError(Error, ValueError):
    """The data cannot be read, or does not suit the model."""

    __module__ = "refrain"


class ModelError(Error):
    """A model cannot be read or saved, or is damaged."""

    __module__ = "refrain"


class RunError(Error, RuntimeError):
    """Training could not start or go on, as when its folder is taken or it diverges."""

    __module__ = "refrain"


class RefrainWarning(UserWarning):
    """Something in the data or in a run that you may want to mend."""

    __module__ = "refrain"
