"""`python -m ditto_cli` is `dittoctl`."""

from . import main

if __name__ == "__main__":
    main()
