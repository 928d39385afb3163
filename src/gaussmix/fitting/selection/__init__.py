"""The search over sizes and families."""
