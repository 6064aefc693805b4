"""A reader for each kind of image file. `io.reading` chooses among them."""
