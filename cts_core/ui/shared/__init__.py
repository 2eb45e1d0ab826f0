"""What several pages use. Nothing here imports a page."""
