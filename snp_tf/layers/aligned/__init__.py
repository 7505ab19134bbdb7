"""World-aligned parts of the TGQN: the camera's geometry is given, and the code is a map."""
