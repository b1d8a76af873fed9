"""The `lqbr` command."""
