"""The checks that `lqbr check` runs on a configuration."""
