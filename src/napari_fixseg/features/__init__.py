"""Reading images in windows, and the classical features of those windows."""
