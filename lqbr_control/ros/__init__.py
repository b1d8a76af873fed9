"""The nodes: messages and parameters in, calls to control/, messages out."""
