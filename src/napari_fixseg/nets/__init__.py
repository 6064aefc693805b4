"""The networks, their files and their training. The only package that imports torch."""
