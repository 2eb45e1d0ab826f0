"""The dashboard: a folder for each page, and `shared` for what several use. No page imports another."""
