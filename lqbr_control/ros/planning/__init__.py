"""The policy server node, and the topics and the action that bring it goals."""
