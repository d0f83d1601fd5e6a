"""The `sem-tools` command."""

from sem_cli.main import main

__all__ = ["main"]
