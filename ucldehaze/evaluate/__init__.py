"""Quality metrics, the pairing of images with references, and reports. Most of it needs the `eval` extra."""
