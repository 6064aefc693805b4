"""The dock widgets. The only package that imports Qt and magicgui."""
