"""The kinds of drive: how a command becomes effort, and which commands are safe."""
