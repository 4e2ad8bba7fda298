"""One module per command, holding a click command of the module's name.

`--help` imports them all, so each imports the library inside its function.
"""
