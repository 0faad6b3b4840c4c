"""Users' files, each read by the library of its format. `formats` has the table of them."""
