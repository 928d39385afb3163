"""The one EM loop, its acceleration, and streams."""
