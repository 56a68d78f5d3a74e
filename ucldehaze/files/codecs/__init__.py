"""One module per format, each implementing the protocol `formats.Codec`. `raw` only reads."""
