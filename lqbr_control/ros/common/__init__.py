"""What all our nodes share: the lifecycle, parameters, topics and the DDS profile."""
