"""Estimates the uncertain parameters of the model, online and from recordings."""
