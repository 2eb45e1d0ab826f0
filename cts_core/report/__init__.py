"""Figures, their tables, and the PDF."""
