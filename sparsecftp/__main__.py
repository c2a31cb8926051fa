"""`python -m sparsecftp` is the command."""

from sparsecftp.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
