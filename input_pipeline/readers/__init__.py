"""Small functions from a file to rows. `formats` picks the one that a file needs."""
