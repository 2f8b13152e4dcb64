"""The `hashlearn` command, which only translates to the library."""
