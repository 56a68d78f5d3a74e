"""Synthetic training images, as square float32 RGB arrays in [0, 1] unless stated otherwise."""
