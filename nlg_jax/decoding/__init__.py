"""The one sampling loop and its rules for picking a token."""
