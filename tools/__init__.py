"""Scripts that generate or check committed files."""
