"""The kinds of component, behind one protocol."""
