"""All that crosses from one process to another, or into a recording, in named layouts."""
