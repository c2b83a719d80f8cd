"""One module per payload format. Each parses a message into records of named raw values.

To add a format, subclass `base.PayloadFormat` in a new module and add one entry to `registry.FORMATS`.
"""
