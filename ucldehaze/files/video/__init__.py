"""Video decoding and encoding through PyAV (the `video` extra)."""
