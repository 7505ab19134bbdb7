"""Users' tables of readings, from the cells of a file to arrays."""
