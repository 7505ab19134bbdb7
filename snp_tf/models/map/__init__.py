"""The map design: the code, the state and z are maps of the world."""
