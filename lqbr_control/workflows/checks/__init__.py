"""What `lqbr check` looks at."""
