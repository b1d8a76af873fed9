"""The sections of a configuration, each a frozen dataclass of settings."""
